"""Faircall, its peers and a bare loop, timed against one loopback server."""
