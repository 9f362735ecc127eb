"""Whole slides in the review: their images, their results and the verdicts on them."""
