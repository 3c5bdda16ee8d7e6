"""Trainer, optimizers, schedules, metrics and checkpoints."""
