"""Lab lanes: one technique at a time, as rows of parameters over two templates."""
