"""Multiple-instance learning: from bags of tiles with one diagnosis each, to a head for tiles."""
