"""Bugs that got past the gate: where they came from, and what the gate learns from them."""
