"""Rules for products, convolutions, normalisations and recurrent layers."""

from __future__ import annotations

from typing import Any

from .._builder import Builder, Inexpressible, Value
from ._pointwise import scaled
from ._table import constant, filled, for_each_axis, permuted, reshaped, rule, squeezed, unsqueezed

# ---- Products and convolutions


@rule("matmul mm.default bmm.default")
def _matmul(g: Builder, a: Value, b: Value) -> Value:
    return g.op("MatMul", g.cast(a, g.dtype), g.cast(b, g.dtype))


@rule("linear")
def _linear(g: Builder, x: Value, weight: Value, bias: Value | None) -> Value:
    x, weight, bias = g.cast(x, g.dtype), g.cast(weight, g.dtype), bias and g.cast(bias, g.dtype)
    if x.rank == weight.rank == 2 and g.dtype.is_floating_point:
        return g.op("Gemm", x, weight, bias, transB=1)
    product = g.op("MatMul", x, permuted(g, weight, range(weight.rank)[::-1]))
    return g.op("Add", product, bias) if bias else product


@rule("addmm.default")
def _addmm(g: Builder, x: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    """A beta of zero leaves x out, NaNs and all. Runtimes fuse the rest into Gemm."""
    product = scaled(g, _matmul(g, a, b), alpha)
    return product if beta == 0 else g.op("Add", product, scaled(g, g.cast(x, g.dtype), beta))


@rule("convolution")
def _convolution(g: Builder, x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    stride, padding, dilation, is_transposed, extra, groups = options
    axes = weight.rank - 2
    return g.op(
        "ConvTranspose" if is_transposed else "Conv",
        *(t and g.cast(t, g.dtype) for t in (x, weight, bias)),
        kernel_shape=list(weight.shape[2:]) if weight.is_fixed else None,
        strides=for_each_axis(stride, axes, "stride"),
        pads=for_each_axis(padding, axes, "padding") * 2,
        dilations=for_each_axis(dilation, axes, "dilation"),
        output_padding=for_each_axis(extra, axes, "output padding") if is_transposed else None,
        group=constant(groups, "groups"),
    )


# ---- Normalisation


def _affine(g: Builder, shape: Any, weight: Value | None, bias: Value | None) -> list[Value]:
    """ONNX's norms want a weight and a bias."""
    return [g.cast(t, g.dtype) if t else filled(g, shape, plain, g.dtype) for t, plain in ((weight, 1), (bias, 0))]


@rule("layer_norm", since=17)
def _layer_norm(g: Builder, x: Value, shape: list[Any], weight: Any, bias: Any, eps: float, _: bool) -> Value:
    return g.op("LayerNormalization", x, *_affine(g, shape, weight, bias), axis=-len(shape), epsilon=float(eps))


@rule("_native_batch_norm_legit_no_training")
def _batch_norm(g: Builder, x: Value, weight: Any, bias: Any, mean: Value, var: Value, _: float, eps: float) -> Any:
    statistics = [g.cast(t, g.dtype) for t in (mean, var)]
    return [g.op("BatchNormalization", x, *_affine(g, g.sizes(mean), weight, bias), *statistics, epsilon=float(eps))]


@rule("instance_norm")
def _instance_norm(g: Builder, x: Value, weight: Any, bias: Any, mean: Any, var: Any, *options: Any) -> Value:
    uses_input, momentum, eps, _ = options
    if not uses_input:
        return _batch_norm(g, x, weight, bias, mean, var, momentum, eps)[0]
    return g.op("InstanceNormalization", x, *_affine(g, [g.size(x, 1)], weight, bias), epsilon=float(eps))


@rule("group_norm")
def _group_norm(g: Builder, x: Value, groups: Any, weight: Any, bias: Any, eps: float, _: bool) -> Value:
    """Each group is an instance. In this shape, the 0 keeps the batch's size."""
    grouped = g.op("Reshape", x, [0, groups, -1])
    y = g.op("InstanceNormalization", grouped, *_affine(g, [groups], None, None), epsilon=float(eps))
    y = reshaped(g, y, g.op("Shape", x))
    for op, t in ("Mul", weight), ("Add", bias):
        y = g.op(op, y, unsqueezed(g, g.cast(t, g.dtype), *range(1, x.rank - 1))) if t else y
    return y


# ---- Recurrent layers

# By mode: the op, which of our gates each of ONNX's is, and attributes.
_CELLS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "LSTM": ("LSTM", (0, 3, 1, 2), {}),
    "GRU": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", (0,), {"activations": ["Tanh"]}),
    "RNN_RELU": ("RNN", (0,), {"activations": ["Relu"]}),
}


@rule("rushlight::recurrent_layer")
def _recurrent_layer(g: Builder, x: Value, h: Value, c: Value | None, *rest: Any) -> Any:
    """One direction of one layer. ONNX has an axis for directions; a cell's input has none for time.

    One with a projection has been decomposed.
    """
    from_input, from_state, *biases, _, mode, is_reversed, batch_sizes = rest
    if batch_sizes:
        raise Inexpressible("its input is a PackedSequence")
    op, gates, attributes = _CELLS[mode]
    width = int(from_state.shape[1])

    def reordered(*tensors: Value) -> Value:
        parts = [g.op("Slice", t, [i * width], [(i + 1) * width], [0]) for t in tensors for i in gates]
        return unsqueezed(g, g.op("Concat", *parts, axis=0), 0)

    bias = reordered(*(t or g.cast([0] * (len(gates) * width), x.dtype) for t in biases)) if any(biases) else None
    states = [unsqueezed(g, t, 0) for t in ([h, c] if c and op == "LSTM" else [h])]
    time = range(3 - x.rank)
    inputs = unsqueezed(g, x, *time), reordered(from_input), reordered(from_state), bias, None, *states
    direction = "reverse" if is_reversed else "forward"
    y, *last = g.several(1 + len(states), op, *inputs, hidden_size=width, direction=direction, **attributes)
    return squeezed(g, y, *time, 1), squeezed(g, last[0], 0), squeezed(g, last[-1], 0)
