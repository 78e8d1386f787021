"""Statistics, reports, reward inspection and gradient checks."""
