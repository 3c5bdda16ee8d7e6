"""The one matrix product."""
