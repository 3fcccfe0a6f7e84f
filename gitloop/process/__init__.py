"""Locks, signals and child processes."""
