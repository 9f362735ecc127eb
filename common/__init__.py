"""Errors, progress and safe writing. Nothing here knows about tissue or models."""
