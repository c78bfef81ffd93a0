"""From a list of samples to a batch with the structure of one sample."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

from .... import _C
from ...._C import Tensor

default_collate_err_msg_format = "default_collate: a batch must hold tensors, arrays, numbers, dicts or lists, not {}"

np_str_obj_array_pattern = re.compile("[SaUO]")  # in the code of a NumPy dtype that holds no numbers

_Handlers = dict[Any, Callable[..., Any]]


def _rebuilt(model: Any, items: Any) -> Any:
    """A container of the model's kind, if one can be made, with these items (a dict or a list)."""
    kind = type(model)
    if kind in (dict, list, tuple) or (isinstance(model, tuple) and not hasattr(model, "_fields")):
        return items
    if isinstance(model, tuple):
        return kind(*items)
    try:
        if not isinstance(model, MutableMapping | MutableSequence):
            return kind(items)
        twin = copy.copy(model)  # keeps its attributes
        for key, item in items.items() if isinstance(items, dict) else enumerate(items):
            twin[key] = item
        return twin
    except TypeError:
        return items


def _is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic)


def _is_numeric(array: Any) -> bool:
    return array.dtype.kind in "biufc"


def default_convert(data: Any) -> Any:
    """Turns the NumPy values in a sample into tensors."""
    if _is_numpy(data):
        return _C.as_tensor(data) if _is_numeric(data) else data
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _rebuilt(data, [default_convert(item) for item in data])
    return data


def collate(batch: Any, *, collate_fn_map: _Handlers | None = None) -> Any:
    """Walks containers, and leaves each other value to the function that the map has for its type."""
    first, handlers = batch[0], collate_fn_map or {}
    handler = handlers.get(type(first)) or next((f for kind, f in handlers.items() if isinstance(first, kind)), None)
    if handler:
        return handler(batch, collate_fn_map=handlers)
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: collate([row[key] for row in batch], collate_fn_map=handlers) for key in first})
    if isinstance(first, Sequence) and not isinstance(first, str):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(f"each element in list of batch should be of equal size, but they have {lengths} items")
        return _rebuilt(first, [collate(column, collate_fn_map=handlers) for column in zip(*batch, strict=True)])
    raise TypeError(default_collate_err_msg_format.format(type(first)))


def collate_tensor_fn(batch: Any, *, collate_fn_map: _Handlers | None = None) -> Tensor:
    return _C.stack(batch)


def collate_int_fn(batch: Any, *, collate_fn_map: _Handlers | None = None) -> Tensor:
    return _C.tensor(batch)


def collate_float_fn(batch: Any, *, collate_fn_map: _Handlers | None = None) -> Tensor:
    return _C.tensor(batch, dtype=_C.float64)


def collate_str_fn(batch: Any, *, collate_fn_map: _Handlers | None = None) -> Any:
    return batch


def _collate_numpy(batch: Any, *, collate_fn_map: _Handlers | None = None) -> Any:
    if not _is_numeric(batch[0]):
        raise TypeError(default_collate_err_msg_format.format(batch[0].dtype))
    return collate([_C.as_tensor(array) for array in batch], collate_fn_map=collate_fn_map)


class _NumpyMeta(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return _is_numpy(instance)


class _NumpyValue(metaclass=_NumpyMeta):
    """Stands for NumPy's arrays and scalars, without importing it."""


default_collate_fn_map: _Handlers = {
    Tensor: collate_tensor_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
    _NumpyValue: _collate_numpy,
}


def default_collate(batch: Any) -> Any:
    """Stacks tensors, arrays and numbers along a new first dimension, inside any nest of dicts and sequences."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
