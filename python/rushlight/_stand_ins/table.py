"""Every stand-in. A row gives the modules that have some names, the names, and their kind from `kinds.py`.

A module that has no file is made from its rows, and so are the packages around it. One that has a file gains its rows'
names. To implement a name, define it and delete it here. A member of Tensor must be one that `_lacking.py` lists.

A name that could change a result must raise when it is used. One that can't may answer, or do nothing.
"""

from .._values import _LEGACY_NAMES
from . import written
from .kinds import (
    Constant,
    EmptyBlock,
    EmptyClass,
    EmptyModule,
    FailingClass,
    FailingFunction,
    NamedDtype,
    NeverRaised,
    Returns,
    ReturnsArgument,
    Row,
    Setting,
    Switch,
    Written,
)
from .written import NO_GPU

NO_SHARDING = NotImplementedError, "Rushlight does not shard models; use DistributedDataParallel"
NO_TRACER = NotImplementedError, "Rushlight has no tracer of Python code; torch.export captures graphs"
NO_TORCHSCRIPT = NotImplementedError, "Rushlight has no TorchScript; scripted code runs as Python"
NO_ONNX = NotImplementedError, "Rushlight can't write ONNX; PyTorch can export what torch.save has written"
NO_EXTENSIONS = OSError, "Rushlight can't load an extension that is built against PyTorch's C++ library"

_GPUS = "torch.cuda torch.mps torch.xpu"
_CUDA_TENSORS = " ".join(f"{name}Tensor" for name in _LEGACY_NAMES)
_FSDP = "torch.distributed.fsdp"
_DTENSOR = "torch.distributed.tensor"

TABLE = (
    # ---- Tensors
    Row("torch", "uint16", NamedDtype(2)),
    Row("torch", "uint32", NamedDtype(4)),
    Row("torch", "uint64", NamedDtype(8)),
    Row("torch", "float8_e4m3fn float8_e5m2", NamedDtype(1, is_floating_point=True, is_signed=True)),
    Row("torch.Tensor", "is_cuda is_mps is_xla is_xpu", Constant(False)),
    Row("torch.Tensor", "is_mkldnn is_nested is_quantized is_sparse is_sparse_csr", Constant(False)),
    Row("torch.Tensor", "cuda", FailingFunction(NO_GPU)),
    Row("torch.Tensor", "get_device", Returns(-1)),
    Row("torch.Tensor", "is_pinned", Returns(False)),
    Row("torch.Tensor", "pin_memory", ReturnsArgument()),
    # ---- GPUs: a question is told that there is none, and a demand fails
    Row(f"{_GPUS} torch.accelerator", "is_available", Returns(False)),
    Row(f"{_GPUS} torch.accelerator", "device_count", Returns(0)),
    Row(f"{_GPUS} torch.accelerator", "empty_cache synchronize", Returns(None)),
    Row(_GPUS, "manual_seed", Returns(None)),
    Row("torch.accelerator", "current_accelerator", Returns(None)),
    Row("torch.accelerator", "current_device_index set_device_index", FailingFunction(NO_GPU)),
    Row("torch.cuda torch.xpu", "manual_seed_all", Returns(None)),
    Row("torch.cuda torch.xpu", "is_current_stream_capturing", Returns(False)),
    Row("torch.cuda torch", "Event Stream", FailingClass(NO_GPU, is_cuda=True)),
    Row("torch.cuda torch", "OutOfMemoryError", NeverRaised(RuntimeError)),
    Row("torch.cuda", f"CUDAGraph graph {_CUDA_TENSORS}", FailingClass(NO_GPU, is_cuda=True)),
    Row("torch.cuda", "current_device current_stream default_stream get_rng_state init", FailingFunction(NO_GPU)),
    Row("torch.cuda", "get_device_capability get_device_name get_device_properties", FailingFunction(NO_GPU)),
    Row("torch.cuda", "mem_get_info", FailingFunction(NO_GPU)),
    Row("torch.cuda", "is_bf16_supported is_initialized is_tf32_supported", Returns(False)),
    Row("torch.cuda", "max_memory_allocated max_memory_reserved memory_allocated memory_reserved", Returns(0)),
    Row("torch.cuda", "ipc_collect reset_max_memory_allocated reset_peak_memory_stats", Returns(None)),
    Row("torch.cuda", "stream StreamContext", EmptyBlock()),
    Row("torch.cuda", "get_rng_state_all", Returns([])),
    Row("torch.cuda", "set_rng_state_all", Written(written.cuda_set_rng_state_all, "raises, unless the list is empty")),
    Row("torch.cuda", "device", Written(written.cuda_device, "raises, unless it selects no GPU")),
    Row("torch.cuda", "set_device", Written(written.cuda_set_device, "raises, unless it selects no GPU")),
    # ---- PyTorch's libraries of kernels
    Row("torch.backends.cudnn torch.backends.mkl torch.backends.mkldnn", "is_available", Returns(False)),
    Row("torch.backends.mps", "is_available", Returns(False)),
    Row("torch.backends.cuda torch.backends.mps", "is_built", Returns(False)),
    Row("torch.backends.cuda", "enable_cudnn_sdp cudnn_sdp_enabled", Switch(True)),
    Row("torch.backends.cuda", "enable_flash_sdp flash_sdp_enabled", Switch(True)),
    Row("torch.backends.cuda", "enable_math_sdp math_sdp_enabled", Switch(True)),
    Row("torch.backends.cuda", "enable_mem_efficient_sdp mem_efficient_sdp_enabled", Switch(True)),
    Row("torch.backends.cuda.matmul", "allow_tf32", Setting(False)),
    Row("torch.backends.cuda.matmul", "allow_bf16_reduced_precision_reduction", Setting(True)),
    Row("torch.backends.cuda.matmul", "allow_fp16_reduced_precision_reduction", Setting(True)),
    Row("torch.backends.cuda.matmul torch.backends.cudnn", "fp32_precision", Setting("none")),
    Row("torch.backends.cudnn torch.backends.mkldnn", "enabled", Setting(True)),
    Row("torch.backends.cudnn torch.backends.mkldnn", "deterministic", Setting(False)),
    Row("torch.backends.cudnn", "allow_tf32", Setting(True)),
    Row("torch.backends.cudnn", "benchmark", Setting(False)),
    Row("torch.backends.cudnn", "flags", Written(written.CudnnFlags, "changes settings that have no effect")),
    Row("torch.backends.cudnn", "version", Returns(None)),
    Row("torch.nn.attention", "sdpa_kernel", EmptyBlock()),
    # ---- Sharding
    Row("torch.distributed._functional_collectives", "all_to_all_single_autograd", FailingFunction(NO_SHARDING)),
    Row("torch.distributed._functional_collectives", "wait_tensor", FailingFunction(NO_SHARDING)),
    Row("torch.distributed.algorithms.join", "Join", FailingClass(NO_SHARDING)),
    Row("torch.distributed.device_mesh", "init_device_mesh", FailingFunction(NO_SHARDING)),
    Row(f"torch.distributed.device_mesh {_DTENSOR}", "DeviceMesh", FailingClass(NO_SHARDING)),
    Row(_FSDP, "CPUOffloadPolicy FSDPModule MixedPrecisionPolicy", FailingClass(NO_SHARDING)),
    Row(f"{_FSDP} {_FSDP}.fully_sharded_data_parallel", "FullyShardedDataParallel", FailingClass(NO_SHARDING)),
    Row(f"{_FSDP} torch.distributed._composable.fsdp", "fully_shard", FailingFunction(NO_SHARDING)),
    Row(_DTENSOR, "DTensor", FailingClass(NO_SHARDING, base="torch.Tensor")),
    Row(_DTENSOR, "distribute_tensor", FailingFunction(NO_SHARDING)),
    Row(f"{_DTENSOR}._utils", "compute_local_shape_and_global_offset", FailingFunction(NO_SHARDING)),
    Row(f"{_DTENSOR}.placement_types {_DTENSOR}", "Partial Placement Replicate Shard _StridedShard", EmptyClass()),
    # ---- PyTorch's compiler. Ours sees ops and never Python, and a new size or address costs it no build.
    Row("torch.compiler torch._dynamo", "allow_in_graph assume_constant_result", ReturnsArgument()),
    Row("torch.compiler", "nested_compile_region", ReturnsArgument()),
    Row("torch.compiler", "cudagraph_mark_step_begin", Returns(None)),
    Row("torch._dynamo", "mark_static_address", Returns(None)),
    Row("torch._dynamo", "mark_static", ReturnsArgument()),
    Row("torch._dynamo._trace_wrapped_higher_order_op", "TransformGetItemToIndex", EmptyBlock()),
    Row("torch._dynamo.config", "accumulated_cache_size_limit accumulated_recompile_limit", Setting(256)),
    Row("torch._dynamo.config", "capture_dynamic_output_shape_ops capture_scalar_outputs", Setting(True)),
    Row("torch._dynamo.config", "verbose", Setting(False)),
    # ---- Its tracers and its dispatcher
    Row("torch._C", "_get_tracing_state _log_api_usage_once", Returns(None)),
    Row("torch._C", "DispatchKey", Written(written.DispatchKey, "names keys that select nothing")),
    Row("torch._C", "DispatchKeySet", Written(written.dispatch_key_set, "names keys that select nothing")),
    Row("torch._custom_ops", "", EmptyModule()),
    Row("torch._subclasses", "FakeTensor", FailingClass(NO_TRACER, base="torch.Tensor")),
    Row("torch.ops", "load_library", FailingFunction(NO_EXTENSIONS)),
    Row("torch.utils._python_dispatch", "is_traceable_wrapper_subclass", Returns(False)),
    # ---- TorchScript and ONNX
    Row("torch.jit", "is_scripting is_tracing", Returns(False)),
    Row("torch.jit", "export interface script_if_tracing script_method unused", ReturnsArgument()),
    Row("torch.jit", "_overload _overload_method _script_if_tracing", ReturnsArgument()),
    Row("torch.jit", "Error", NeverRaised(Exception)),
    Row("torch.jit", "optimized_execution strict_fusion", EmptyBlock()),
    Row("torch.jit", "enable_onednn_fusion onednn_fusion_enabled", Switch(False)),
    Row("torch.jit", "CompilationUnit", FailingClass(NO_TORCHSCRIPT)),
    Row("torch.jit", "TracerWarning", NeverRaised(Warning)),
    Row("torch.onnx", "export", FailingFunction(NO_ONNX)),
    Row("torch.onnx", "is_in_onnx_export", Returns(False)),
    Row("torch.onnx", "register_custom_op_symbolic", Returns(None)),
    Row("torch.onnx.symbolic_helper", "parse_args", Written(written.onnx_parse_args, "leaves a function as it is")),
    Row("torch.onnx.symbolic_opset11", "", EmptyModule()),
)
