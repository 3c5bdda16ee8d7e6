"""Whole jobs: files in, a result out."""
