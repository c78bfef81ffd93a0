"""Settings for a GPU. They can be read and set, and bear on nothing."""

from types import SimpleNamespace as _Settings

from .._no_gpu import is_available as _is_available

is_built = _is_available
matmul = _Settings(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
    fp32_precision="none",
)


def enable_flash_sdp(enabled: bool) -> None:
    """Chooses among attention kernels, of which Rushlight has one."""


enable_cudnn_sdp = enable_math_sdp = enable_mem_efficient_sdp = enable_flash_sdp
