"""Scores on the test split, the gate that blesses a model, and the report."""
