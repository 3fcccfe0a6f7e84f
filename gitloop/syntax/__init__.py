"""The tests that a Python, JavaScript, Go or Rust file declares, and what each does. Parsed with tree-sitter."""
