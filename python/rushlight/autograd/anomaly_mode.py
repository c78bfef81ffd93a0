"""Anomaly mode: a derivative that produces a NaN raises, and names the line of its forward call."""

from .. import _C

__all__ = ["detect_anomaly", "set_detect_anomaly"]


class set_detect_anomaly:
    """Acts at once; as a context manager it also restores the earlier setting."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _C._set_anomaly_mode(bool(mode and check_nan))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _C._set_anomaly_mode(self._before)


class detect_anomaly(set_detect_anomaly):
    """Within the block, a backward step that gives NaN raises."""

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan

    def __enter__(self) -> None:
        super().__init__(True, self._check_nan)
