"""Running a decision over cases."""
