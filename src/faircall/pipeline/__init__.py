"""The one path from a case to a verdict, built from a definition."""
