"""Set a repository up, and find what is wrong with its set-up."""
