"""Starts TF Serving, or the local server that stands in for it."""
