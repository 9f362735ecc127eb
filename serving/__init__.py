"""Versions, the local server, the client, and whole slides."""
