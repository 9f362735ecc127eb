"""The networks that can be members, and their weights."""
