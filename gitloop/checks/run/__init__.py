"""Run one command in a gate worktree."""
