"""Bugs that got past the gate: where they came from."""
