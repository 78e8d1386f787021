"""A learner and its reward, trained together."""
