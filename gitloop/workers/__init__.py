"""Who does a task, and within which limits."""
