"""Annotations for an argument that is one number, or one for each dimension."""

from typing import Any, Dict as Dict, List as List, Optional as Optional, Tuple as Tuple  # noqa: UP035


class _BroadcastingList:
    def __getitem__(self, item: Any) -> Any:
        return item | list[item]


BroadcastingList1 = BroadcastingList2 = BroadcastingList3 = _BroadcastingList()
