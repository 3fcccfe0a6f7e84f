"""Guards: each may hold a change until a person approves it."""
