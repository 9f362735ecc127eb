"""Fits heads, fine-tunes members, and exports the trained model."""
