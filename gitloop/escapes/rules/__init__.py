"""Rules that name the other places where a change belongs."""
