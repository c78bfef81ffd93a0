"""cond and map, under their earlier names."""

from ..._higher_order_ops import cond as cond, map as map
