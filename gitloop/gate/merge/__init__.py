"""Merge a change with the target: which commits are its own, the tree they give, and the commits that land."""
