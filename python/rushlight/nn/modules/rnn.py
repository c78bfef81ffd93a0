"""Recurrent layers and their cells. One op runs a layer in one direction; these stack the layers."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any

from ... import _C
from ..._C import Tensor, _functional as _ops
from ..._recurrent import run_layers
from ...amp.autocast_mode import is_autocast_enabled
from .. import init
from ..parameter import Parameter
from ..utils.rnn import PackedSequence
from .module import Module

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_CELL_KINDS = (*_KINDS[:4], "")


def _mode_of(nonlinearity: str, error: type[Exception]) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise error(f"the nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    input_size: int
    hidden_size: int

    def reset_parameters(self) -> None:
        """Draws every parameter uniformly, within 1 / sqrt(hidden_size) of zero."""
        bound = 1 / math.sqrt(self.hidden_size) if self.hidden_size else 0
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _unusual(self, **usual: Any) -> str:
        shown = (f", {name}={getattr(self, name)}" for name in usual if getattr(self, name, usual[name]) != usual[name])
        return f"{self.input_size}, {self.hidden_size}{''.join(shown)}"

    def _run_layer(self, x: Tensor, h: Tensor, c: Tensor | None, names: Sequence[str], *options: Any) -> Any:
        """One layer in one direction. `names` are those of its weights and biases, as in _KINDS, or "" for none."""
        weights: list[Any] = [getattr(self, name) if name else None for name in names]
        if isinstance(self, RNNBase) and x.dtype != weights[0].dtype and not is_autocast_enabled("cpu"):
            raise ValueError(f"{type(self).__name__}: the input is {x.dtype}, the weights {weights[0].dtype}")
        return _ops.recurrent_layer(x, h, c, *weights, *options)

    def _is_batched(self, input: Tensor, ndim: int) -> bool:
        if input.ndim not in (ndim - 1, ndim):
            raise ValueError(f"{type(self).__name__}: expected a {ndim - 1}D or {ndim}D input, got {input.ndim}D")
        return input.ndim == ndim


class RNNBase(_Recurrent):
    """The weights and options of RNN, GRU and LSTM."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if mode not in _GATES or (proj_size and mode != "LSTM"):
            raise ValueError(f"{name}: the mode must be one of {list(_GATES)}, and only an LSTM takes proj_size")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"{name}: dropout must be a probability, not {dropout}")
        if not (isinstance(bias, bool) and isinstance(batch_first, bool)):
            raise TypeError(f"{name}: bias and batch_first must be bools, not {bias!r} and {batch_first!r}")
        if min(map(operator.index, (input_size, hidden_size, num_layers))) <= 0 or not 0 <= proj_size < hidden_size:
            raise ValueError(f"{name}: the sizes and num_layers must be positive, and proj_size below hidden_size")
        if dropout and num_layers == 1:
            warnings.warn(f"{name}: dropout acts between layers, and there is only one", stacklevel=3)
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size

        gates, width, directions = (
            _GATES[mode] * hidden_size,
            proj_size or hidden_size,
            ("", "_reverse")[: 1 + bidirectional],
        )
        self._slots = [
            [f"{kind}_l{layer}{way}" for kind in _KINDS] for layer in range(num_layers) for way in directions
        ]
        for i, names in enumerate(self._slots):
            features = input_size if i < len(directions) else width * len(directions)
            shapes = (gates, features), (gates, width), (gates,), (gates,), (proj_size, hidden_size)
            for slot, shape, wanted in zip(range(5), shapes, (True, True, bias, bias, proj_size), strict=True):
                if wanted:
                    self.register_parameter(names[slot], Parameter(_C.empty(shape, device=device, dtype=dtype)))
                else:
                    names[slot] = ""
        self._all_weights = [list(filter(None, names)) for names in self._slots]
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    @property
    def _flat_weights(self) -> list[Parameter]:
        return [getattr(self, name) for name in self._flat_weights_names]

    @_flat_weights.setter
    def _flat_weights(self, weights: list[Parameter]) -> None:
        """Libraries refresh PyTorch's cache so, after they replace a weight. Here the attributes are read each time."""

    def __getstate__(self) -> dict[str, Any]:
        """With what PyTorch needs to load it."""
        return {**super().__getstate__(), "_flat_weights": self._flat_weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_flat_weights"})
        self._slots = [
            [next((name for name in names if name.startswith(kind)), "") for kind in _KINDS]
            for names in self._all_weights
        ]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters, as a list for each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """A GPU library needs its weights in one block. Here, as in PyTorch on a CPU, there is nothing to do."""

    def _initial(self, hx: Any, x: Tensor, batch: int, batched: bool) -> list[Tensor]:
        """h, and an LSTM's c, each [layers * directions, batch, width]."""
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
        if hx is None:
            return [x.new_zeros(len(self._slots), batch, width) for width in widths]
        state = [hx[0], hx[1]] if self.mode == "LSTM" else [hx]
        for t, width in zip(state, widths, strict=True):
            expected = (len(self._slots), batch, width) if batched else (len(self._slots), width)
            if t.shape != expected:
                raise RuntimeError(f"{type(self).__name__}: Expected hidden size {expected}, got {list(t.shape)}")
        return state if batched else [t.unsqueeze(1) for t in state]

    def _run_layers(self, x: Tensor, state: list[Tensor], sizes: list[int] | None) -> tuple[Tensor, list[Tensor]]:
        return run_layers(
            self.mode,
            x,
            state,
            self._slots,
            dropout=self.dropout * self.training,
            bidirectional=self.bidirectional,
            sizes=sizes,
            run_layer=self._run_layer,
        )

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and every layer's final state. `hx` is the first state, by default
        zeros. A PackedSequence gives a PackedSequence."""
        output: Any
        if isinstance(input, PackedSequence):
            x, batch_sizes, order, undo = input
            sizes = batch_sizes.tolist()
            state = self._initial(hx, x, sizes[0], True)
            x, state = self._run_layers(x, [t if order is None else t.index_select(1, order) for t in state], sizes)
            output = PackedSequence(x, batch_sizes, order, undo)
            state = [t if undo is None else t.index_select(1, undo) for t in state]
        elif self._is_batched(input, 3):
            x = input.transpose(0, 1) if self.batch_first else input
            x, state = self._run_layers(x, self._initial(hx, x, x.shape[1], True), None)
            output = x.transpose(0, 1) if self.batch_first else x
        else:
            x, state = self._run_layers(input.unsqueeze(1), self._initial(hx, input, 1, False), None)
            output, state = x.squeeze(1), [t.squeeze(1) for t in state]
        return output, tuple(state) if self.mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        return self._unusual(proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)


class RNN(RNNBase):
    """Elman's recurrent layers, with tanh or ReLU. It returns each step's output, and the last state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(_mode_of(nonlinearity, ValueError), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Layers of gated recurrent units. It returns each step's output, and the last state."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """Layers of long short-term memory. It returns each step's output, and the last hidden and cell states."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """The weights of RNNCell, GRUCell and LSTMCell."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self.weight_ih = Parameter(_C.empty(num_chunks * hidden_size, input_size, device=device, dtype=dtype))
        self.weight_hh = Parameter(self.weight_ih.new_empty(num_chunks * hidden_size, hidden_size))
        for name in "bias_ih", "bias_hh":
            self.register_parameter(
                name, Parameter(self.weight_ih.new_empty(num_chunks * hidden_size)) if bias else None
            )
        self.reset_parameters()

    def _step(self, mode: str, input: Tensor, h: Tensor | None, c: Tensor | None = None) -> tuple[Tensor, Tensor]:
        for state in h, c:
            if state is not None and state.ndim not in (1, 2):
                raise ValueError(f"{type(self).__name__}: expected a 1D or 2D state, got {state.ndim}D")
        if not self._is_batched(input, 2):
            h, c = self._step(mode, input.unsqueeze(0), *(None if t is None else t.unsqueeze(0) for t in (h, c)))
            return h.squeeze(0), c.squeeze(0)
        if h is None:
            h = input.new_zeros(input.shape[0], self.hidden_size)
            c = h if mode == "LSTM" else None
        return self._run_layer(input, h, c, _CELL_KINDS, mode)[1:]

    def extra_repr(self) -> str:
        return self._unusual(bias=True, nonlinearity="tanh")


class RNNCell(RNNCellBase):
    """One step of Elman's recurrent layer."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """The next hidden state. `hx` is the present one, by default zeros."""
        return self._step(_mode_of(self.nonlinearity, RuntimeError), input, hx)[0]


class GRUCell(RNNCellBase):
    """One step of a gated recurrent unit."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """The next hidden state. `hx` is the present one, by default zeros."""
        return self._step("GRU", input, hx)[0]


class LSTMCell(RNNCellBase):
    """One step of long short-term memory. Its state is a pair: hidden and cell."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """The next hidden state and cell state. `hx` is the present pair, by default zeros."""
        h, c = (None, None) if hx is None else hx
        return self._step("LSTM", input, h, c)
