"""From a gymnasium environment to batches of transitions."""
