"""The older home of torch.func.functional_call."""

from ...func._modules import _reparametrize_module as _reparametrize_module, functional_call

__all__ = ["functional_call"]
