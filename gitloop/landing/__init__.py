"""A landing from start to end, its rollback, and recovery after a crash."""
