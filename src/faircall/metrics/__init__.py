"""Metrics, intervals, paired tests and requirements."""
