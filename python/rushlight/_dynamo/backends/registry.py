"""Back ends by name."""

from ...compiler._backends import (
    list_backends as list_backends,
    lookup_backend as lookup_backend,
    register_backend as register_backend,
)
