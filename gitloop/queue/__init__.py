"""Who waits to land, and which of them to check together."""
