from ._C import Tensor


class FakeTensor(Tensor):
    """For isinstance. No tensor is one."""
