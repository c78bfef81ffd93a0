"""The grad modes. Each is per thread, and is both a context manager and a decorator."""

from .._C import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]
