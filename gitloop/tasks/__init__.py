"""Tasks: a branch, a worktree and a record."""
