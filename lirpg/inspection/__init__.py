"""What the reward of one run has learned."""
