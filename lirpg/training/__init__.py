"""Starting and resuming runs."""

from lirpg.training.launch import Run, resume, train, validate

__all__ = ["Run", "resume", "train", "validate"]
