"""What is under way."""
