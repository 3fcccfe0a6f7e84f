"""Decide whether a change may land: build its candidate, then evaluate it."""
