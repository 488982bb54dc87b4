"""What the tests and the benchmark share. docs/internals/testing.md gives an overview."""
