"""Attention."""

from __future__ import annotations

from ..._C import _functional as _ops

scaled_dot_product_attention = _ops.scaled_dot_product_attention
