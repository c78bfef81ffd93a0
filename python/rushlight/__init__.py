"""Rushlight: PyTorch's tensors and autograd for CPUs, in C. Use it as `import rushlight as torch`."""

from __future__ import annotations

import builtins as _builtins
from math import e as e, inf as inf, nan as nan, pi as pi

from . import _C, _loading, _tensor_members as _tensor_members, _values, random as random
from ._C import *  # the ops, the dtypes, Tensor, Generator and the grad modes
from ._C import (
    _convert_indices_from_coo_to_csr as _convert_indices_from_coo_to_csr,
    _convert_indices_from_csr_to_coo as _convert_indices_from_csr_to_coo,
    _sample_dirichlet as _sample_dirichlet,
    _sparse_broadcast_to as _sparse_broadcast_to,
    _standard_gamma as _standard_gamma,
)
from ._functions import *
from ._general import (
    _assert as _assert,
    _check as _check,
    _check_index as _check_index,
    _check_is_size as _check_is_size,
    _check_tensor_all as _check_tensor_all,
    _check_tensor_all_with as _check_tensor_all_with,
    _check_value as _check_value,
    _check_with as _check_with,
    asarray as asarray,
    from_dlpack as from_dlpack,
    get_default_device as get_default_device,
    get_device_module as get_device_module,
    is_complex as is_complex,
    is_conj as is_conj,
    is_floating_point as is_floating_point,
    is_inference as is_inference,
    is_neg as is_neg,
    is_storage as is_storage,
    is_tensor as is_tensor,
    numel as numel,
    set_default_device as set_default_device,
    set_printoptions as set_printoptions,
)
from ._limits import finfo as finfo, iinfo as iinfo
from ._tensor import (
    BFloat16Tensor as BFloat16Tensor,
    BoolTensor as BoolTensor,
    ByteTensor as ByteTensor,
    CharTensor as CharTensor,
    DoubleTensor as DoubleTensor,
    FloatTensor as FloatTensor,
    HalfTensor as HalfTensor,
    IntTensor as IntTensor,
    LongTensor as LongTensor,
    ShortTensor as ShortTensor,
    lu as lu,
    nonzero as nonzero,
)
from ._values import (
    channels_last as channels_last,
    channels_last_3d as channels_last_3d,
    contiguous_format as contiguous_format,
    device as device,
    dtype as dtype,
    jagged as jagged,
    layout as layout,
    legacy_contiguous_format as legacy_contiguous_format,
    memory_format as memory_format,
    preserve_format as preserve_format,
    sparse_bsc as sparse_bsc,
    sparse_bsr as sparse_bsr,
    sparse_coo as sparse_coo,
    sparse_csc as sparse_csc,
    sparse_csr as sparse_csr,
    strided as strided,
)
from .random import *
from .torch_version import TorchVersion as _Version

__rushlight__ = _C._version
__version__ = _Version(f"2.13.0+rushlight.{__rushlight__}")  # scripts compare this with PyTorch's releases

half, float, double = _C.float16, _C.float32, _C.float64
chalf, cfloat, cdouble = _C.complex32, _C.complex64, _C.complex128
short, int, long = _C.int16, _C.int32, _C.int64
newaxis = None
_segment_reduce = _C.segment_reduce
torch = _loading.sys.modules[__name__]  # scripts write torch.torch by mistake, and PyTorch lets them
_loading.install()

# Submodules load on first use, and so do these names from them.
_LAZY = {
    "vmap": "func",
    "GradScaler": "amp",
    "to_dlpack": "utils.dlpack",
    "install_as_torch": "_as_torch",
    "compile": "compiler",
    **dict.fromkeys("cond while_loop".split(), "_higher_order_ops"),
    **dict.fromkeys(
        "SymBool SymFloat SymInt sym_float sym_int sym_ite sym_max sym_min sym_not sym_sum".split(), "_capture.symbols"
    ),
    "Tag": "_ops",
    **dict.fromkeys(
        """AnyType Argument BoolType ComplexType DeviceObjType FloatType FunctionSchema IntType ListType NumberType
        OptionalType StringType TensorType parse_schema""".split(),
        "_schemas",
    ),
    **dict.fromkeys("ScriptFunction ScriptModule".split(), "jit"),
    **dict.fromkeys(
        """_assert_async _grouped_mm _log_softmax_backward_data _shape_as_tensor _softmax_backward_data chain_matmul
        empty_permuted fake_quantize_per_channel_affine fake_quantize_per_tensor_affine frobenius_norm from_file
        dsmm get_device has_lapack spmm nuclear_norm range set_anomaly_enabled typename""".split(),
        "_old_names",
    ),
    **dict.fromkeys("per_channel_affine per_tensor_affine qscheme".split(), "ao._schemes"),
    **dict.fromkeys("gru gru_cell lstm lstm_cell rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell".split(), "_recurrent"),
    **dict.fromkeys(
        """as_strided_ as_strided_copy binary_cross_entropy_with_logits cosine_embedding_loss ctc_loss embedding
        embedding_bag hinge_embedding_loss kl_div margin_ranking_loss native_dropout poisson_nll_loss resize_as_
        triplet_margin_loss _cdist_forward _int_mm _log_softmax _safe_softmax _softmax _unique2""".split(),
        "_aten.functions",
    ),
    **{f"_cast_{kind}": "_old_names" for kind in "Byte Char Double Float Half Int Long Short".split()},
    **dict.fromkeys("_has_compatible_shallow_copy_type _weight_norm Storage".split(), "_old_names"),
    "lobpcg": "_lobpcg",
    "pdist": "nn.functional",
    "Future": "futures",
    **{f"sparse_{layout}_tensor": "_sparse" for layout in ("coo", "csr", "csc", "compressed")},
    "load": "serialization",
    **dict.fromkeys(
        """autocast get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype is_autocast_cpu_enabled
        is_autocast_enabled clear_autocast_cache is_autocast_cache_enabled set_autocast_cache_enabled""".split(),
        "amp.autocast_mode",
    ),
    **dict.fromkeys(
        """are_deterministic_algorithms_enabled get_float32_matmul_precision get_num_interop_threads
        is_deterministic_algorithms_warn_only_enabled set_default_tensor_type set_float32_matmul_precision
        get_deterministic_debug_mode set_deterministic_debug_mode
        set_flush_denormal set_num_interop_threads use_deterministic_algorithms""".split(),
        "_settings",
    ),
    "save": "serialization",
    "StorageBase": "_storage",
    **{f"{kind}Storage": "storage" for kind in ("Typed", "Untyped", *_values._LEGACY_NAMES)},
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import (
        amp as amp,
        autograd as autograd,
        backends as backends,
        compiler as compiler,
        cuda as cuda,
        distributed as distributed,
        distributions as distributions,
        fft as fft,
        func as func,
        jit as jit,
        linalg as linalg,
        nn as nn,
        optim as optim,
        profiler as profiler,
        safetensors as safetensors,
        serialization as serialization,
        signal as signal,
        sparse as sparse,
        special as special,
        testing as testing,
        utils as utils,
        version as version,
    )
    from ._as_torch import install_as_torch as install_as_torch
    from ._higher_order_ops.cond import cond as cond
    from ._higher_order_ops.while_loop import while_loop as while_loop
    from ._settings import *
    from ._sparse import *
    from .amp import GradScaler as GradScaler, autocast as autocast
    from .compiler import compile as compile
    from .func import vmap as vmap
    from .serialization import load as load, save as save
    from .storage import TypedStorage as TypedStorage, UntypedStorage as UntypedStorage
else:
    del TYPE_CHECKING, annotations

    def __getattr__(name: str) -> object:
        if name in _LAZY or name.startswith("_foreach_"):
            value = globals()[name] = getattr(
                _builtins.__import__(f"{__package__}.{_LAZY.get(name, '_foreach')}", fromlist=["__name__"]), name
            )
            return value
        return _loading.submodule(__package__, name)

    def __dir__() -> list[str]:
        from pkgutil import iter_modules

        without_files = _loading.stand_ins().submodules("torch")
        files = (module.name for module in iter_modules(__spec__.submodule_search_locations))
        return sorted({*globals(), *_LAZY, *without_files, *files} - {"__main__"})
