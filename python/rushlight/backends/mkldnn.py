"""Settings of oneDNN, which Rushlight doesn't use."""

from .mkl import is_available as is_available

enabled = True
deterministic = False
