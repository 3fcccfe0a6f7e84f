"""Conflicts that need no person: both sides only added, or the file can be made again."""
