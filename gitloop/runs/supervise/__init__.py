"""Carry a run out: start workers, watch them, and land their work."""
