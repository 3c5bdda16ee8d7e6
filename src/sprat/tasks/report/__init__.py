"""What a training has to show: its scores, its page and its files."""
