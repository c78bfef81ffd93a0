"""torch.cond, under its earlier name."""

from ..._higher_order_ops import cond as cond
