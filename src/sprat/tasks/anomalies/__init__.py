"""Learning from normal data alone, and scoring and explaining what is not."""
