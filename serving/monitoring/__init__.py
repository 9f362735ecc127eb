"""Request logs: writing them, following them, and what they say of a served model."""
