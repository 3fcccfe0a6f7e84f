"""Find the commit that brought a bug in."""
