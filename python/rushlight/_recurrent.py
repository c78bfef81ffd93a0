"""torch.lstm and its kin: recurrent layers as functions of their weights. One op runs a layer in one direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _C
from ._C import Tensor, _functional as _ops, _overridable

Weights = Sequence[Any]  # weight_ih, weight_hh, bias_ih, bias_hh and weight_hr, with None for those that are absent


def _run_layer(x: Tensor, h: Tensor, c: Tensor | None, weights: Any, *options: Any) -> Any:
    return _ops.recurrent_layer(x, h, c, *weights, *options)


def run_layers(
    mode: str,
    x: Tensor,
    state: Sequence[Tensor],
    weights: Sequence[Any],
    *,
    dropout: float,
    bidirectional: bool,
    sizes: list[int] | None,
    run_layer: Callable[..., Any] = _run_layer,
) -> tuple[Tensor, list[Tensor]]:
    """The last layer's outputs and the final state. `state` is h, and an LSTM's c. Each of those, like `weights`, has
    an entry for every layer and direction. `sizes` are a packed sequence's batch sizes. `run_layer` is given each
    entry of `weights`."""
    directions, results = 1 + bidirectional, []
    for first in range(0, len(weights), directions):
        x = _C.dropout(x, dropout, first > 0)
        for i in range(first, first + directions):
            h, c = state[0][i], state[1][i] if len(state) > 1 else None
            results.append(run_layer(x, h, c, weights[i], mode, i > first, sizes))
        x = _C.cat([results[-2][0], results[-1][0]], -1) if bidirectional else results[-1][0]
    return x, [_C.stack([result[1 + part] for result in results]) for part in range(len(state))]


def _grouped(name: str, params: Sequence[Tensor], has_biases: bool, count: int, projects: bool) -> list[Weights]:
    each = 2 + 2 * has_biases + projects
    if count < 1 or len(params) != count * each:
        raise RuntimeError(f"{name}: {count} layers and directions need {count * each} weights, not {len(params)}")
    groups = (params[start : start + each] for start in range(0, len(params), each))
    return [[*own[:2], *(own[2:4] if has_biases else [None, None]), own[-1] if projects else None] for own in groups]


def _named(function: Callable[..., Any], name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return _overridable(function)


def _layers(name: str) -> Any:
    mode = name.upper()

    def run(
        x: Tensor,
        sizes: list[int] | None,
        hx: Any,
        params: Sequence[Tensor],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
    ) -> tuple[Tensor, list[Tensor]]:
        state, count = list(hx) if mode == "LSTM" else [hx], num_layers * (1 + bidirectional)
        if len(state) != 1 + (mode == "LSTM") or any(t.dim() != 3 or t.size(0) != count for t in state):
            raise RuntimeError(f"{name}: the state must be [{count}, batch, width], and an LSTM's a pair of those")
        weights = _grouped(name, params, has_biases, count, state[0].size(2) != state[-1].size(2))
        return run_layers(mode, x, state, weights, dropout=dropout * train, bidirectional=bidirectional, sizes=sizes)

    def layers(*arguments: Any) -> tuple[Tensor, ...]:
        if len(arguments) != 9:
            raise TypeError(f"{name}: expected 9 arguments, not {len(arguments)}")
        if not isinstance(arguments[3], int):  # the weights, where the other form has has_biases
            output, state = run(arguments[0], arguments[1].tolist(), *arguments[2:])
        elif arguments[8]:
            output, state = run(arguments[0].transpose(0, 1), None, *arguments[1:8])
            output = output.transpose(0, 1)
        else:
            output, state = run(arguments[0], None, *arguments[1:8])
        return output, *state

    return _named(
        layers,
        name,
        f"{name}(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)\n"
        f"{name}(data, batch_sizes, hx, params, has_biases, num_layers, dropout, train, bidirectional)\n\n"
        "Stacked recurrent layers, with weights in the order of the module's. It gives the output and the final state.",
    )


def _cell(name: str) -> Any:
    mode = name.upper()

    def cell(
        input: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
    ) -> Any:
        if input.dim() != 2:
            raise RuntimeError(f"{name}_cell: the input must be [batch, features], but has shape {list(input.shape)}")
        h, c = hx if mode == "LSTM" else (hx, None)
        state = _ops.recurrent_layer(input, h, c, w_ih, w_hh, b_ih, b_hh, None, mode)[1:]
        return state if mode == "LSTM" else state[0]

    return _named(cell, f"{name}_cell", "The state after one step of a recurrent layer with these weights.")


gru, lstm, rnn_relu, rnn_tanh = map(_layers, ["gru", "lstm", "rnn_relu", "rnn_tanh"])
gru_cell, lstm_cell, rnn_relu_cell, rnn_tanh_cell = map(_cell, ["gru", "lstm", "rnn_relu", "rnn_tanh"])
