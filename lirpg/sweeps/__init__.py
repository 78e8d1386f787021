"""wandb sweep files, run with no server. The public way in is `lirpg sweep`."""
