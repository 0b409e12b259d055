"""From a case to a verdict: by asking, by observing, or with a learned classifier."""
