"""Layers, losses and the tree of modules that holds them."""

from . import functional as functional, init as init, modules as modules, parallel as parallel, utils as utils
from .modules import *
from .parallel import DataParallel as DataParallel
from .parameter import (
    Buffer as Buffer,
    Parameter as Parameter,
    UninitializedBuffer as UninitializedBuffer,
    UninitializedParameter as UninitializedParameter,
)
