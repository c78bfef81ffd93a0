"""Importing this makes `import torch` give Rushlight. A fork server can be told only what to import."""

from ._as_torch import install_as_torch

install_as_torch()
