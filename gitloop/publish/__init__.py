"""Move the target: the journal, post-merge checks, reverts and remotes."""
