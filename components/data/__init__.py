"""The components that ingest and validate the images."""
