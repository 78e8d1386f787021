"""Whether gradients arrive, and whether they are right."""
