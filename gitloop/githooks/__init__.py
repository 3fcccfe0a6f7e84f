"""What the pre-commit and post-merge hooks do."""
