"""What a loader does to samples."""
