"""PyTorch's switches for what becomes of a parameter when its module is converted. Here it keeps its identity."""


def get_overwrite_module_params_on_conversion() -> bool:
    """Always False."""
    return False


get_swap_module_params_on_conversion = get_overwrite_module_params_on_conversion
