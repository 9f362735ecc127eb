"""The SavedModel: its signatures, and the files that travel with it."""
