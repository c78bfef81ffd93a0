from typing import TYPE_CHECKING

from .activation import *
from .batchnorm import *
from .container import *
from .conv import *
from .dropout import *
from .flatten import *
from .instancenorm import *
from .linear import *
from .loss import *
from .module import *
from .normalization import *
from .padding import *
from .pooling import *
from .sparse import *
from .upsampling import *

if not TYPE_CHECKING:  # only the classes: our `utils` must not hide nn.utils
    __all__ = [name for name, value in globals().items() if isinstance(value, type)]
