"""Operators defined in Python. Each is a descriptor like Rushlight's own, called as torch.ops.NAMESPACE.NAME."""

from ._library.custom_ops import CustomOpDef, EffectType, custom_op, triton_op, wrap_triton
from ._library.fake_impl import get_ctx
from ._library.infer_schema import infer_schema
from ._library.opcheck import opcheck
from ._library.registering import (
    Library,
    _scoped_library as _scoped_library,
    define,
    fallthrough_kernel,
    get_kernel,
    impl,
    impl_abstract,
    register_autocast,
    register_autograd,
    register_fake,
    register_kernel,
    register_torch_dispatch,
    register_vmap,
)

__all__ = [
    "CustomOpDef",
    "EffectType",
    "Library",
    "custom_op",
    "define",
    "fallthrough_kernel",
    "get_ctx",
    "get_kernel",
    "impl",
    "impl_abstract",
    "infer_schema",
    "opcheck",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_torch_dispatch",
    "register_vmap",
    "triton_op",
    "wrap_triton",
]
