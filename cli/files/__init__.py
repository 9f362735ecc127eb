"""The files that commands write where the user says."""
