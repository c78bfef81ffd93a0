"""Settings for users' back ends. The built-in one needs none of them."""

from .._config import patcher

DEFAULT_LIMIT = 8

# How many graphs that start at one line go to the back end. Further ones run as they are. The second name is older.
recompile_limit = cache_size_limit = DEFAULT_LIMIT
# Whether a second graph for one line is an error.
error_on_recompile = False
# Whether a graph for which the back end raises runs as it is, with a warning.
suppress_errors = False

patch = patcher(__name__)
