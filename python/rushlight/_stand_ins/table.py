"""Every stand-in. A row gives the modules that have some names, the names, and their kind from `kinds.py`.

A module that has no file is made from its rows, and so are the packages around it. One that has a file gains its rows'
names. To implement a name, define it and delete it here. A member of Tensor must be one that `_lacking.py` lists.

A name that could change a result must raise when it is used. One that can't may answer, or do nothing.
"""

from .._values import _CPU, _LEGACY_NAMES
from . import written
from .kinds import (
    Choices,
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
NO_RPC = NotImplementedError, "Rushlight has no RPC; ranks talk through torch.distributed's collectives"
NO_RENDEZVOUS = NotImplementedError, "Rushlight's ranks meet through MPI; start them with mpiexec"
NO_QUANTIZED = NotImplementedError, "Rushlight quantizes only weights; use quantize_dynamic or quantize_weights"
NO_DATAPIPES = NotImplementedError, "Rushlight has no DataPipes; use a Dataset or an IterableDataset"
NO_OLD_NORM = NotImplementedError, "Rushlight has only its successor, LocalResponseNorm"
NO_NESTED = NotImplementedError, "Rushlight has no nested tensors; pad them, and use a mask"
NO_EXTENSIONS = OSError, "Rushlight can't load an extension that is built against PyTorch's C++ library"
NO_OPERATOR = NotImplementedError, "Rushlight has only torchvision's nms, roi_align, roi_pool and deform_conv2d"

_ANY_PARAMETERS: object = classmethod(lambda cls, parameters: cls)
_GPUS = "torch.cuda torch.mps torch.xpu"
_CUDA_TENSORS = " ".join(f"{name}Tensor" for name in _LEGACY_NAMES)
_FSDP = "torch.distributed.fsdp"
_FSDP_ALL = f"{_FSDP} {_FSDP}.api {_FSDP}.fully_sharded_data_parallel"
_FSDP2 = f"{_FSDP} torch.distributed._composable.fsdp"
_CHECKPOINT = "torch.distributed.checkpoint"
_ELASTIC = "torch.distributed.elastic.multiprocessing"
_VISION = "torch.ops.torchvision"
_RPC = "torch.distributed.rpc"
_INDUCTOR = "torch._inductor.config"
_DTENSOR = "torch.distributed.tensor"
_EXPERIMENTS = f"{_DTENSOR}.experimental torch.distributed._tensor.experimental"
_PLACEMENTS = f"{_DTENSOR}.placement_types {_DTENSOR} torch.distributed._tensor"

TABLE = (
    # ---- Tensors
    Row("torch", "float4_e2m1fn_x2", NamedDtype(1, is_floating_point=True, is_signed=True)),
    Row("torch", "qint8 int1 int2 int3 int4 int5 int6 int7", NamedDtype(1, is_signed=True)),
    Row("torch", "quint8 quint4x2 quint2x4 uint1 uint2 uint3 uint4 uint5 uint6 uint7", NamedDtype(1)),
    Row("torch", "qint32", NamedDtype(4, is_signed=True)),
    Row("torch", "bits8 bits1x8 bits2x4 bits4x2", NamedDtype(1)),
    Row("torch", "bits16", NamedDtype(2)),
    Row("torch", "quantize_per_channel quantize_per_tensor", FailingFunction(NO_QUANTIZED)),
    Row("torch.ao.quantization torch.quantization", "convert prepare prepare_qat", FailingFunction(NO_QUANTIZED)),
    Row(
        "torch.ao.quantization torch.quantization", "FakeQuantizeBase ObserverBase QConfig", FailingClass(NO_QUANTIZED)
    ),
    Row("torch.utils.data", "IterDataPipe MapDataPipe", FailingClass(NO_DATAPIPES, __class_getitem__=_ANY_PARAMETERS)),
    Row("torch.utils.data.graph_settings", "apply_random_seed apply_sharding", FailingFunction(NO_DATAPIPES)),
    Row("torch.utils.data._utils.pin_memory", "pin_memory", ReturnsArgument()),
    Row("torch.nn.modules torch.nn", "CrossMapLRN2d", FailingClass(NO_OLD_NORM)),
    Row("torch.nested", "as_nested_tensor nested_tensor nested_tensor_from_jagged", FailingFunction(NO_NESTED)),
    Row("torch.Tensor", "record_stream", FailingFunction(NO_GPU)),
    Row("torch.Tensor", "is_cuda is_mps is_xla is_xpu", Constant(False)),
    Row("torch.Tensor", "is_mkldnn is_nested is_quantized", Constant(False)),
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
    Row("torch.cuda", "cudart mem_get_info memory_summary set_rng_state", FailingFunction(NO_GPU)),
    Row("torch.cuda torch.xpu", "is_bf16_supported is_initialized is_tf32_supported", Returns(False)),
    Row("torch.cuda torch.xpu torch.accelerator", "max_memory_allocated memory_allocated", Returns(0)),
    Row("torch.cuda torch.xpu torch.accelerator", "max_memory_reserved memory_reserved", Returns(0)),
    Row("torch.cuda torch.xpu torch.accelerator", "reset_peak_memory_stats", Returns(None)),
    Row("torch.cuda torch.xpu torch.accelerator", "memory_stats", Returns({})),
    Row("torch.cuda", "ipc_collect reset_max_memory_allocated seed seed_all", Returns(None)),
    Row("torch.cuda", "get_arch_list", Returns([])),
    Row("torch.cuda.nvtx", "mark range_pop range_push", Returns(None)),
    Row("torch.cuda.nvtx", "range", EmptyBlock()),
    Row("torch.autograd.profiler", "emit_itt emit_nvtx", EmptyBlock()),
    Row("torch.xpu", "current_device get_device_capability get_device_name set_device", FailingFunction(NO_GPU)),
    Row("torch.mtia", "is_available", Returns(False)),
    Row("torch._utils", "_get_available_device_type", Returns(None)),
    Row("torch.utils._triton", "has_triton has_triton_package", Returns(False)),
    Row("torch.nn.parallel torch.nn.parallel.scatter_gather", "scatter scatter_kwargs", FailingFunction(NO_GPU)),
    Row("torch.nn.parallel torch.nn.parallel.scatter_gather", "gather", FailingFunction(NO_GPU)),
    Row("torch.nn.parallel", "parallel_apply replicate", FailingFunction(NO_GPU)),
    Row("torch.cuda", "stream StreamContext", EmptyBlock()),
    Row("torch.cuda", "get_rng_state_all", Returns([])),
    Row("torch.cuda", "set_rng_state_all", Written(written.cuda_set_rng_state_all, "raises, unless the list is empty")),
    Row("torch.cuda", "device", Written(written.cuda_device, "raises, unless it selects no GPU")),
    Row("torch.cuda", "set_device", Written(written.cuda_set_device, "raises, unless it selects no GPU")),
    Row("torch.cuda", "max_memory_cached memory_cached", Returns(0)),
    Row("torch.cuda", "reset_accumulated_memory_stats reset_max_memory_cached", Returns(None)),
    Row("torch.cuda", "graph_pool_handle initial_seed make_graphed_callables set_stream", FailingFunction(NO_GPU)),
    Row("torch.cuda", "set_per_process_memory_fraction utilization", FailingFunction(NO_GPU)),
    Row("torch.cuda", "CudaError", NeverRaised(RuntimeError)),
    Row("torch.cuda", "default_generators", Constant(())),
    Row("torch.cuda.profiler", "start stop", FailingFunction(NO_GPU)),
    Row("torch.cuda.comm", "broadcast broadcast_coalesced gather reduce_add scatter", FailingFunction(NO_GPU)),
    Row("torch.nn.parallel._functions", "Broadcast Gather ReduceAddCoalesced Scatter", FailingClass(NO_GPU)),
    Row("torch._utils", "_get_device_index", FailingFunction(NO_GPU)),
    Row("torch._C", "_get_accelerator", Returns(_CPU)),
    Row("torch._C", "_get_privateuse1_backend_name", Returns("privateuseone")),
    # ---- PyTorch's libraries of kernels
    Row("torch.backends", "__allow_nonbracketed_mutation", EmptyBlock()),
    Row("torch.backends.mha", "set_fastpath_enabled get_fastpath_enabled", Switch(True)),
    Row("torch.backends.cuda", "can_use_efficient_attention can_use_flash_attention", Returns(False)),
    Row("torch.backends.cuda", "is_flash_attention_available", Returns(False)),
    Row("torch.backends.cuda torch.nn.attention", "SDPAParams", EmptyClass()),
    Row("torch.backends.cudnn torch.backends.mkl torch.backends.mkldnn", "is_available", Returns(False)),
    Row("torch.backends.mps torch.backends.openmp torch.backends.opt_einsum", "is_available", Returns(False)),
    Row("torch.backends.mps", "is_macos_or_newer is_macos13_or_newer", Returns(False)),
    Row("torch", "has_cuda has_mkl has_openmp", Constant(False)),
    Row("torch.backends torch.backends.mkldnn", "fp32_precision", Setting("none")),
    Row("torch.backends.opt_einsum", "enabled", Setting(False)),
    Row("torch.backends.opt_einsum", "strategy", Setting(None)),
    Row("torch.backends.quantized", "engine", Setting("x86")),
    Row("torch.backends.quantized", "supported_engines", Constant(["qnnpack", "onednn", "x86", "fbgemm"])),
    Row("torch.backends.nnpack", "set_flags", Returns(None)),
    Row("torch.backends.cuda", "sdp_kernel", EmptyBlock()),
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
    Row("torch.distributed._functional_collectives", "AsyncCollectiveTensor", FailingClass(NO_SHARDING)),
    Row("torch.distributed.algorithms.join torch.distributed.algorithms", "Join", FailingClass(NO_SHARDING)),
    Row("torch.distributed.device_mesh torch.distributed", "init_device_mesh", FailingFunction(NO_SHARDING)),
    Row(f"torch.distributed.device_mesh torch.distributed {_DTENSOR}", "DeviceMesh", FailingClass(NO_SHARDING)),
    Row("torch.distributed.optim", "DistributedOptimizer PostLocalSGDOptimizer", FailingClass(NO_SHARDING)),
    Row("torch.distributed.optim", "ZeroRedundancyOptimizer", FailingClass(NO_SHARDING)),
    Row(_CHECKPOINT, "FileSystemReader FileSystemWriter", FailingClass(NO_SHARDING)),
    Row(_CHECKPOINT, "async_save load load_state_dict save save_state_dict", FailingFunction(NO_SHARDING)),
    Row(f"{_CHECKPOINT}.state_dict", "StateDictOptions", FailingClass(NO_SHARDING)),
    Row(f"{_CHECKPOINT}.state_dict", "get_model_state_dict get_optimizer_state_dict", FailingFunction(NO_SHARDING)),
    Row(f"{_CHECKPOINT}.state_dict", "set_model_state_dict set_optimizer_state_dict", FailingFunction(NO_SHARDING)),
    Row(f"{_CHECKPOINT}.state_dict", "get_state_dict set_state_dict", FailingFunction(NO_SHARDING)),
    Row(_FSDP2, "CPUOffloadPolicy FSDPModule MixedPrecisionPolicy OffloadPolicy", FailingClass(NO_SHARDING)),
    Row(_FSDP_ALL, "CPUOffload FullOptimStateDictConfig FullStateDictConfig", FailingClass(NO_SHARDING)),
    Row(_FSDP_ALL, "MixedPrecision ShardedOptimStateDictConfig ShardedStateDictConfig", FailingClass(NO_SHARDING)),
    Row(_FSDP_ALL, "LocalOptimStateDictConfig LocalStateDictConfig OptimStateDictConfig", FailingClass(NO_SHARDING)),
    Row(_FSDP_ALL, "StateDictConfig StateDictSettings", FailingClass(NO_SHARDING)),
    Row(_FSDP_ALL, "BackwardPrefetch", Choices("BACKWARD_PRE BACKWARD_POST")),
    Row(_FSDP_ALL, "ShardingStrategy", Choices("FULL_SHARD SHARD_GRAD_OP NO_SHARD HYBRID_SHARD _HYBRID_SHARD_ZERO2")),
    Row(_FSDP_ALL, "StateDictType", Choices("FULL_STATE_DICT LOCAL_STATE_DICT SHARDED_STATE_DICT")),
    Row(f"{_FSDP}.sharded_grad_scaler", "ShardedGradScaler", FailingClass(NO_SHARDING)),
    Row(f"{_FSDP}.wrap", "ModuleWrapPolicy", FailingClass(NO_SHARDING)),
    Row(f"{_FSDP}.wrap", "enable_wrap lambda_auto_wrap_policy wrap", FailingFunction(NO_SHARDING)),
    Row(f"{_FSDP}.wrap", "size_based_auto_wrap_policy transformer_auto_wrap_policy", FailingFunction(NO_SHARDING)),
    Row(f"{_FSDP} {_FSDP}.fully_sharded_data_parallel", "FullyShardedDataParallel", FailingClass(NO_SHARDING)),
    Row(_FSDP2, "fully_shard register_fsdp_forward_method", FailingFunction(NO_SHARDING)),
    Row(f"{_DTENSOR} torch.distributed._tensor", "DTensor", FailingClass(NO_SHARDING, base="torch.Tensor")),
    Row(f"{_DTENSOR} torch.distributed._tensor", "distribute_module distribute_tensor", FailingFunction(NO_SHARDING)),
    Row(_EXPERIMENTS, "context_parallel implicit_replication", FailingFunction(NO_SHARDING)),
    Row(f"{_DTENSOR}.parallel", "ColwiseParallel RowwiseParallel SequenceParallel", FailingClass(NO_SHARDING)),
    Row(f"{_DTENSOR}.parallel", "parallelize_module", FailingFunction(NO_SHARDING)),
    Row(f"{_DTENSOR}._utils", "compute_local_shape_and_global_offset", FailingFunction(NO_SHARDING)),
    Row(_PLACEMENTS, "Partial Placement Replicate Shard _StridedShard", EmptyClass()),
    # ---- Remote calls, and other ways for ranks to meet
    Row(f"{_RPC} torch.distributed.autograd", "is_available", Returns(False)),
    Row(_RPC, "get_worker_info init_rpc remote rpc_async rpc_sync shutdown", FailingFunction(NO_RPC)),
    Row(_RPC, "RRef RpcBackendOptions TensorPipeRpcBackendOptions", FailingClass(NO_RPC)),
    Row("torch.distributed.autograd", "backward context get_gradients", FailingFunction(NO_RPC)),
    Row("torch.distributed", "FileStore HashStore PrefixStore Store TCPStore", FailingClass(NO_RENDEZVOUS)),
    Row(f"{_ELASTIC}.errors", "ChildFailedError", NeverRaised(Exception)),
    Row(f"{_ELASTIC}.errors", "record", ReturnsArgument()),
    Row(f"{_ELASTIC}.api", "SignalException", NeverRaised(Exception)),
    Row("torch.distributed.launcher.api", "LaunchConfig elastic_launch", FailingClass(NO_RENDEZVOUS)),
    # ---- PyTorch's compiler. Ours sees ops and never Python, and a new size or address costs it no build.
    Row("torch.compiler torch._dynamo", "allow_in_graph assume_constant_result", ReturnsArgument()),
    Row("torch.compiler", "nested_compile_region", ReturnsArgument()),
    Row("torch.compiler", "cudagraph_mark_step_begin", Returns(None)),
    Row("torch._dynamo", "mark_static_address", Returns(None)),
    Row("torch._dynamo", "mark_static", ReturnsArgument()),
    Row("torch._dynamo._trace_wrapped_higher_order_op", "TransformGetItemToIndex", EmptyBlock()),
    Row("torch._dynamo.config", "accumulated_cache_size_limit accumulated_recompile_limit", Setting(256)),
    Row("torch._dynamo.config", "capture_dynamic_output_shape_ops capture_scalar_outputs", Setting(True)),
    Row("torch._dynamo.config", "optimize_ddp", Setting(True)),
    Row("torch._dynamo.config", "verbose", Setting(False)),
    Row("torch._logging", "set_logs", Returns(None)),
    Row(_INDUCTOR, "coordinate_descent_check_all_directions coordinate_descent_tuning cpp_wrapper", Setting(False)),
    Row(_INDUCTOR, "conv_1x1_as_mm debug fallback_random force_disable_caches freezing max_autotune", Setting(False)),
    Row(_INDUCTOR, "epilogue_fusion fx_graph_cache", Setting(True)),
    Row(_INDUCTOR, "compile_threads", Setting(1)),
    Row(f"{_INDUCTOR}.triton", "cudagraphs cudagraph_trees unique_kernel_names", Setting(False)),
    Row(f"{_INDUCTOR}.trace", "enabled", Setting(False)),
    # ---- Its tracers and its dispatcher
    Row("torch._C", "_get_tracing_state _log_api_usage_once", Returns(None)),
    Row("torch._C", "DispatchKey", Written(written.DispatchKey, "names keys that select nothing")),
    Row("torch._C", "DispatchKeySet", Written(written.dispatch_key_set, "names keys that select nothing")),
    Row("torch._custom_ops", "", EmptyModule()),
    Row("torch.classes", "load_library", FailingFunction(NO_EXTENSIONS)),
    Row("torch.utils.cpp_extension", "load load_inline", FailingFunction(NO_EXTENSIONS)),
    Row("torch.utils.cpp_extension", "BuildExtension CUDAExtension CppExtension", FailingClass(NO_EXTENSIONS)),
    Row("torch.utils.cpp_extension", "CUDA_HOME ROCM_HOME", Constant(None)),
    # ---- Operators that torchvision looks up when it is imported
    Row(_VISION, "ps_roi_align ps_roi_pool qroi_align _deform_conv2d_backward", FailingFunction(NO_OPERATOR)),
    Row(_VISION, "_ps_roi_align_backward _ps_roi_pool_backward", FailingFunction(NO_OPERATOR)),
    Row(_VISION, "_roi_align_backward _roi_pool_backward", FailingFunction(NO_OPERATOR)),
    # ---- Switches of PyTorch's own workings
    Row("torch", "set_warn_always is_warn_always_enabled", Switch(False)),
    Row("torch.autograd", "set_multithreading_enabled", EmptyBlock()),
    Row("torch.amp.grad_scaler", "OptState", Choices("READY UNSCALED STEPPED")),
    Row("torch.multiprocessing", "get_all_sharing_strategies", Returns(["file_descriptor", "file_system"])),
    Row("torch.serialization", "SourceChangeWarning", NeverRaised(Warning)),
    Row("torch.utils.deterministic", "fill_uninitialized_memory", Setting(False)),
    Row("torch.multiprocessing", "set_sharing_strategy get_sharing_strategy", Switch("file_descriptor")),
    Row("torch.profiler torch.autograd", "kineto_available", Returns(False)),
    Row("torch.profiler torch.autograd", "DeviceType", Choices("CPU CUDA XPU")),
    # ---- TorchScript and ONNX
    Row("torch", "PyTorchFileReader", FailingClass(NO_TORCHSCRIPT)),
    Row("torch.jit", "is_scripting is_tracing", Returns(False)),
    Row("torch.jit", "export interface script_if_tracing script_method unused", ReturnsArgument()),
    Row("torch.jit", "_overload _overload_method _script_if_tracing", ReturnsArgument()),
    Row("torch.jit", "Error", NeverRaised(Exception)),
    Row("torch.jit", "optimized_execution strict_fusion", EmptyBlock()),
    Row("torch.jit", "enable_onednn_fusion onednn_fusion_enabled", Switch(False)),
    Row("torch.jit", "CompilationUnit", FailingClass(NO_TORCHSCRIPT)),
    Row("torch torch._C torch.fx._symbolic_trace", "ScriptObject", FailingClass(NO_TORCHSCRIPT)),
    Row("torch._C", "Graph Node ScriptMethod Value", FailingClass(NO_TORCHSCRIPT)),
    Row("torch._C", "_is_tracing", Returns(False)),
    Row("torch._C", "_jit_override_can_fuse_on_cpu _jit_override_can_fuse_on_gpu", Returns(None)),
    Row("torch._C", "_jit_set_nvfuser_enabled _jit_set_texpr_fuser_enabled", Returns(None)),
    Row("torch._C", "_jit_set_profiling_executor _jit_set_profiling_mode", Returns(None)),
    Row("torch._jit_internal", "_copy_to_script_wrapper", ReturnsArgument()),
    Row("torch.jit", "fuser", EmptyBlock()),
    Row("torch.jit", "set_fusion_strategy", Returns(None)),
    Row("torch.jit", "TracerWarning", NeverRaised(Warning)),
    Row("torch.onnx", "register_custom_op_symbolic unregister_custom_op_symbolic", Returns(None)),
    Row("torch.onnx.symbolic_helper", "parse_args", Written(written.onnx_parse_args, "leaves a function as it is")),
    Row(" ".join(f"torch.onnx.symbolic_opset{n}" for n in range(9, 14)), "", EmptyModule()),
)
