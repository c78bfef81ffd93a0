"""The layers and losses as functions. What is defined here mostly adapts PyTorch's arguments to an op's."""

from ._activations import *
from ._attention import *
from ._images import *
from ._layers import *
from ._losses import *
from ._norms import *
