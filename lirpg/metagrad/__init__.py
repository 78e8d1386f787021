"""The meta-gradient. Start with method.py."""
