"""Annotations for an argument that is one number, or one for each dimension."""

from typing import Any


class _BroadcastingList:
    def __getitem__(self, item: Any) -> Any:
        return item | list[item]


BroadcastingList1 = BroadcastingList2 = BroadcastingList3 = _BroadcastingList()
