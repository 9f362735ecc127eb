"""Outlines that were drawn on slides, and the class that they give each tile."""
