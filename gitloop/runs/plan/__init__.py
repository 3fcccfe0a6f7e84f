"""A plan: its schema, its file and its graph."""
