"""The members of PyTorch's Tensor that ours doesn't implement. Each is missing, unless it has a row as a stand-in.

Tensor has no __getattr__, which would slow down every method call. So each of these names has a descriptor instead.
"""

from __future__ import annotations

from . import _loading
from ._C import Tensor, _TensorMeta

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

NAMES = """
    const_data_ptr cuda eig get_device grad_dtype index int_repr ipu is_cuda is_distributed is_ipu
    is_maia is_mkldnn is_mps is_mtia is_nested is_pinned is_quantized is_vulkan is_xla is_xpu lstsq map2_ map_ mtia
    name pin_memory q_per_channel_axis q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qscheme
    record_stream reinforce resize resize_as slice_inverse solve symeig to_mkldnn to_padded_tensor to_sparse_bsc
    to_sparse_bsr unsafe_split_with_sizes volatile xpu
""".split()


class Member(str):
    """One that is a stand-in gives way to it when the table loads, but a mock may put it back."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        row = _loading.stand_ins().find("torch.Tensor", self)
        if not row:
            raise _loading.lacking(f"Tensor.{self}")
        member = row.objects()[self]
        return member.__get__(instance, owner) if callable(member) else member


def without_missing(owner: Any, names: Iterable[str]) -> list[str]:
    """For dir(), which lists every descriptor. A subclass or an instance may have its own member of such a name."""
    lacking = set(NAMES)
    return [name for name in names if name not in lacking or hasattr(owner, name)]


def _dir_of_class(cls: type) -> list[str]:
    return without_missing(cls, type.__dir__(cls))


for _name in NAMES:
    setattr(Tensor, _name, Member(_name))
_TensorMeta.__dir__ = _dir_of_class  # type: ignore[method-assign, assignment]
