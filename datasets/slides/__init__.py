"""Lists whole slides, and cuts them into the tiles that a run learns from."""
