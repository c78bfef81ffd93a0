def is_traceable_wrapper_subclass(t: object) -> bool:
    """Never: such a subclass needs __torch_dispatch__, and Rushlight calls only __torch_function__."""
    return False
