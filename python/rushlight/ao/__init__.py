"""Rushlight has no quantization, only the layers that mark a model for it."""
