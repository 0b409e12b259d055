"""Read, check, select and edit cases."""
