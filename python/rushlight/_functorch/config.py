"""Settings of ahead-of-time autograd. compile needs none, since it plans backward for the real gradient."""

from .._config import patcher

# Whether a backward Program expects gradients laid out like the outputs; if not, it expects contiguous ones.
guess_tangent_strides_as_outputs = True

patch = patcher(__name__)
