"""The SQLite store of runs and cached replies."""
