from contextlib import nullcontext


class TransformGetItemToIndex(nullcontext[None]):
    """In PyTorch this block lets vmap index with a 0-d tensor, which Rushlight always allows."""
