"""Ahead-of-time autograd and its settings, under PyTorch's names."""

from . import config as config
