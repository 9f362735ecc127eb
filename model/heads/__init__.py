"""Fitted heads as stock TensorFlow ops on constants."""
