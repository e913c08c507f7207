"""Problems in other projects' formats, each of which becomes an Op."""
