"""Collectives that gradients pass through."""

from .functional import *
