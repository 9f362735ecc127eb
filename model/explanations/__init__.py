"""Heatmaps, as ops in the exported graph, and the scale that they are drawn on."""
