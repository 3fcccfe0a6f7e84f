"""A file as whole units, such as imports, definitions, keys and entries of a list. One reader for each format."""
