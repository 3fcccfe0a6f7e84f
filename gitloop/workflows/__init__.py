"""Read a project's CI: one file for each format."""
