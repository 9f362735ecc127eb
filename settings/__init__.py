"""Every setting of a run: its type and default, the presets, and how files and --set combine."""
