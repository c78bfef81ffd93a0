"""There is no GPU back end. What scripts ask before they choose a device comes from the table of stand-ins."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...  # the stand-ins
