"""The YAML schema of definitions, and how they are loaded."""
