"""The run folder, its checkpoints, and the places that metrics go."""
