"""Streams a whole slide's tiles through a model, and writes the results."""
