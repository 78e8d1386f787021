"""Starting and resuming runs."""

from lirpg.training.launch import Run, resume, train, validate
from lirpg.training.population import train_together

__all__ = ["Run", "resume", "train", "train_together", "validate"]
