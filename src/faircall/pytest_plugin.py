"""Collects configured definitions as pytest tests."""
