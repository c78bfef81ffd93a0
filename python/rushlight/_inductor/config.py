"""Passes for torch.compile to run. Each takes an fx.Graph, and changes it in place. The other settings are stand-ins.

While one is set, compile's default back end makes FX graphs, as it does for a user's, and then compiles those.
"""

from collections.abc import Callable
from typing import Any

from .._config import patcher

# On the calls as they were written.
pre_grad_custom_pass: Callable[[Any], Any] | None = None
# One after the other, on the forward graph of ATen calls and on the backward one.
post_grad_custom_pre_pass: Callable[[Any], Any] | None = None
post_grad_custom_post_pass: Callable[[Any], Any] | None = None

_PASSES = "pre_grad_custom_pass", "post_grad_custom_pre_pass", "post_grad_custom_post_pass"

patch = patcher(__name__, takes_any_name=True)
