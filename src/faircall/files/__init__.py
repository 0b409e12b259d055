"""Definitions and cases on disk."""
