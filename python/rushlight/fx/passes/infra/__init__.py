"""Passes as objects, and running several in turn."""
