"""Plain types and errors, without I/O."""
