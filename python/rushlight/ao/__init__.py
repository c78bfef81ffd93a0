"""Quantization: layers whose weights are small integers."""
