"""The built-in networks, and the slots that take a user's own."""
