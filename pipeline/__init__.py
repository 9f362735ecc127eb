"""The TFX graph, the workspace, the local runner and sweeps."""
