"""One module a language, each turning source into something callable through one cache."""
