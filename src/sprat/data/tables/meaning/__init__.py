"""What each column, and each part of a path, is for."""
