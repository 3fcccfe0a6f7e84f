"""Read code and diffs: what a file is, what its lines do, and the tests that it declares."""
