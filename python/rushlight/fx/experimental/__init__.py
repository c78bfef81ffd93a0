"""Tools on graphs that PyTorch calls experimental."""
