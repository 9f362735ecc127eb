"""Scores a finished model on a new labelled cohort, with no training and no TFX."""
