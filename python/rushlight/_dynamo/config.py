"""Settings of PyTorch's tracer that programs assign. Nothing is traced here, so each already has its best effect."""

cache_size_limit = recompile_limit = 8  # no number of plans makes compile give up
accumulated_cache_size_limit = accumulated_recompile_limit = 256
capture_scalar_outputs = capture_dynamic_output_shape_ops = True
suppress_errors = verbose = False  # compile has no errors of its own to suppress
