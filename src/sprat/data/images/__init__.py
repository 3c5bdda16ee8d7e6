"""Images in files and folders, and patch records."""
