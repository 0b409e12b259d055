"""The guard server: checks over HTTP, and a guarded Chat Completions proxy."""
