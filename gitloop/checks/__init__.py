"""Run a policy's checks on a commit, in a worktree that holds nothing else."""
