"""Ops for a `model_fn` or a `serving_input_fn`, with TensorFlow's names and arguments."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Sequence
from typing import Any, Protocol, Union

import numpy as np

from ._graph import Tensor, alike, as_tensor, call, current, dtype_name
from ._graph import cast as cast
from ._graph import op as raw
from .variables import get_variable as get_variable

float32, float64, int32, int64, string = "float32", "float64", "int32", "int64", "string"
newaxis = None
Axes = Union[int, Sequence[int], None]


class _Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


class _Reduction(Protocol):
    def __call__(
        self, input_tensor: Any, axis: Axes = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor: ...


def _unary(kind: str) -> _Unary:
    def apply(x: Any, name: str | None = None) -> Tensor:
        return raw(kind, x)

    # A canned model knows an activation by it.
    apply.__name__ = kind.lower()
    return apply


def _binary(kind: str) -> _Binary:
    return lambda x, y, name=None: raw(kind, *alike(x, y))


def _axes(axis: Axes) -> list[int]:
    return [] if axis is None else [int(one) for one in np.ravel(axis)]


def _reduction(kind: str) -> _Reduction:
    def apply(input_tensor: Any, axis: Axes = None, keepdims: bool = False, name: str | None = None) -> Tensor:
        if axis is not None and not _axes(axis):
            return as_tensor(input_tensor)
        return call("reduce", [kind, _axes(axis), bool(keepdims)], input_tensor)

    return apply


abs = _unary("Abs")
ceil = _unary("Ceil")
cos = _unary("Cos")
elu = _unary("Elu")
erf = _unary("Erf")
exp = _unary("Exp")
expm1 = _unary("Expm1")
floor = _unary("Floor")
identity = _unary("Identity")
is_nan = _unary("IsNan")
log = _unary("Log")
log1p = _unary("Log1p")
logical_not = _unary("LogicalNot")
negative = _unary("Neg")
reciprocal = _unary("Reciprocal")
relu = _unary("Relu")
relu6 = _unary("Relu6")
round = _unary("Round")
rsqrt = _unary("Rsqrt")
selu = _unary("Selu")
sigmoid = _unary("Sigmoid")
sign = _unary("Sign")
sin = _unary("Sin")
softplus = _unary("Softplus")
softsign = _unary("Softsign")
sqrt = _unary("Sqrt")
square = _unary("Square")
stop_gradient = _unary("StopGradient")
string_strip = _unary("StringStrip")
tanh = _unary("Tanh")
add = _binary("AddV2")
subtract = _binary("Sub")
multiply = _binary("Mul")
divide_no_nan = _binary("DivNoNan")
pow = _binary("Pow")
maximum = _binary("Maximum")
minimum = _binary("Minimum")
equal = _binary("Equal")
not_equal = _binary("NotEqual")
less = _binary("Less")
less_equal = _binary("LessEqual")
greater = _binary("Greater")
greater_equal = _binary("GreaterEqual")
logical_and = _binary("LogicalAnd")
logical_or = _binary("LogicalOr")
reduce_sum = _reduction("Sum")
reduce_mean = _reduction("Mean")
reduce_max = _reduction("Max")
reduce_min = _reduction("Min")
reduce_prod = _reduction("Prod")
reduce_all = _reduction("All")
reduce_any = _reduction("Any")


def _small(value: Any) -> Tensor:
    return as_tensor(value, int32)


def constant(value: Any, dtype: Any = None, shape: Sequence[int] | None = None, name: str | None = None) -> Tensor:
    if shape is not None:
        value = np.full(shape, value) if np.size(value) == 1 else np.reshape(value, shape)
    return as_tensor(value, dtype)


def divide(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Of integers too, the quotient is a float."""
    return x / y if isinstance(x, Tensor) or isinstance(y, Tensor) else as_tensor(x, float32) / y


def zeros_like(x: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    return raw("ZerosLike", x if dtype is None else cast(x, dtype))


def ones_like(x: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    return raw("OnesLike", x if dtype is None else cast(x, dtype))


def placeholder(dtype: Any, shape: Sequence[int | None] = (None,), name: str | None = None) -> Tensor:
    """An input of an export, which has the name of its key in the `ServingInputReceiver`."""
    trace = current()
    number = len(trace.placeholders)
    name = trace.placeholder_names.get(number, f"input_{number}")
    sizes = [None if size in (None, -1) else size for size in shape]
    trace.placeholders.append(call("input", [name, dtype_name(dtype), sizes]))
    return trace.placeholders[-1]


def fill(dims: Any, value: Any) -> Tensor:
    return raw("Fill", as_tensor(dims, int64), value)


def zeros(shape: Any, dtype: Any = float32) -> Tensor:
    return fill(shape, as_tensor(0, dtype))


def ones(shape: Any, dtype: Any = float32) -> Tensor:
    return fill(shape, as_tensor(1, dtype))


def range(start: Any, limit: Any = None, delta: Any = 1) -> Tensor:
    return raw("Range", *alike(*((0, start) if limit is None else (start, limit)), delta))


def shape(input: Any) -> Tensor:
    return raw("Shape", input, out_type={"dtype": int64})


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    return raw("Reshape", tensor, as_tensor(shape, int64))


def expand_dims(input: Any, axis: int) -> Tensor:
    return raw("ExpandDims", input, _small(axis))


def squeeze(input: Any, axis: Axes = None) -> Tensor:
    return call("squeeze", _axes(axis), input)


def transpose(a: Any, perm: Sequence[int] | None = None) -> Tensor:
    return raw("Transpose", a, _small(perm or list(reversed(builtins.range(len(as_tensor(a).shape))))))


def concat(values: Sequence[Any], axis: int, name: str | None = None) -> Tensor:
    return as_tensor(values[0]) if len(values) == 1 else raw("ConcatV2", *alike(*values), _small(axis))


def stack(values: Sequence[Any], axis: int = 0) -> Tensor:
    return raw("Pack", *alike(*values), axis=axis)


def split(value: Tensor, num_or_size_splits: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    size, sizes = value.shape[axis], num_or_size_splits
    if isinstance(sizes, int):
        sizes = [(size or 0) // sizes] * sizes
    if sum(sizes) != size:
        raise ValueError(f"axis {axis} of {value} cannot be split into {num_or_size_splits}")
    before = (slice(None),) * (axis % len(value.shape))
    return [value[(*before, slice(end - own, end))] for own, end in zip(sizes, itertools.accumulate(sizes))]


def unstack(value: Tensor, axis: int = 0) -> list[Tensor]:
    return [squeeze(part, axis) for part in split(value, value.shape[axis] or 1, axis)]


def tile(input: Any, multiples: Any) -> Tensor:
    return raw("Tile", input, as_tensor(multiples, int64))


def reverse(tensor: Any, axis: Axes) -> Tensor:
    return raw("ReverseV2", tensor, _small(_axes(axis)))


def gather(params: Any, indices: Any, axis: int = 0) -> Tensor:
    return raw("GatherV2", params, indices, _small(axis))


def embedding_lookup(params: Any, ids: Any, name: str | None = None) -> Tensor:
    """Rows of a variable. Their gradient is sparse."""
    return gather(params, ids)


def one_hot(indices: Any, depth: int, on_value: float = 1.0, off_value: float = 0.0) -> Tensor:
    return raw("OneHot", indices, _small(depth), float(on_value), float(off_value))


def where(condition: Any, x: Any, y: Any) -> Tensor:
    return raw("SelectV2", condition, *alike(x, y))


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = "bool") -> Tensor:
    return cast(range(reduce_max(lengths) if maxlen is None else maxlen) < expand_dims(lengths, -1), dtype)


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any) -> Tensor:
    return maximum(minimum(t, clip_value_max), clip_value_min)


def squared_difference(x: Any, y: Any) -> Tensor:
    return square(subtract(x, y))


def add_n(inputs: Sequence[Any]) -> Tensor:
    return sum(inputs[1:], as_tensor(inputs[0]))


def cumsum(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return raw("Cumsum", x, _small(axis), exclusive=exclusive, reverse=reverse)


def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    return raw("UnsortedSegmentSum", data, segment_ids, num_segments)


def argmax(input: Any, axis: int = 0) -> Tensor:
    return raw("ArgMax", input, _small(axis))


def argmin(input: Any, axis: int = 0) -> Tensor:
    return raw("ArgMin", input, _small(axis))


def top_k(input: Any, k: int = 1) -> tuple[Tensor, Tensor]:
    values = raw("TopKV2", input, _small(k))
    return values, call("output", 1, values)


def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    return call("matmul", [transpose_a, transpose_b], *alike(a, b))


def _along(kind: str, logits: Any, axis: int) -> Tensor:
    order = list(builtins.range(len(as_tensor(logits).shape)))
    order[axis], order[-1] = order[-1], order[axis]
    return raw(kind, logits) if order == sorted(order) else transpose(raw(kind, transpose(logits, order)), order)


def softmax(logits: Any, axis: int = -1, name: str | None = None) -> Tensor:
    return _along("Softmax", logits, axis)


def log_softmax(logits: Any, axis: int = -1) -> Tensor:
    return _along("LogSoftmax", logits, axis)


def leaky_relu(features: Any, alpha: float = 0.2) -> Tensor:
    return raw("LeakyRelu", features, alpha=float(alpha))


def swish(features: Any) -> Tensor:
    return sigmoid(features) * features


def gelu(features: Tensor) -> Tensor:
    return 0.5 * features * (1.0 + erf(features * 0.5**0.5))


def l2_loss(t: Any) -> Tensor:
    return reduce_sum(square(t)) * 0.5


def l2_normalize(x: Tensor, axis: Axes = None, epsilon: float = 1e-12) -> Tensor:
    return x * rsqrt(maximum(reduce_sum(square(x), axis, keepdims=True), epsilon))


def string_split(source: Any, sep: str = " ", delimiter: str | None = None) -> Tensor:
    """A row of parts for each string, padded with empty strings, which feature columns pass over."""
    return call("split_text", delimiter or sep, source)


def string_to_number(string_tensor: Any, out_type: Any = float32) -> Tensor:
    return raw("StringToNumber", string_tensor, out_type={"dtype": dtype_name(out_type)})


def string_to_hash_bucket_fast(input: Any, num_buckets: int) -> Tensor:
    return raw("StringToHashBucketFast", input, num_buckets=num_buckets)


def as_string(input: Any) -> Tensor:
    return raw("AsString", input)


def decode_csv(records: Any, record_defaults: Sequence[Any], field_delim: str = ",") -> list[Tensor]:
    defaults = [as_tensor(one if isinstance(one, (list, Tensor)) else [one]) for one in record_defaults]
    first = raw(
        "DecodeCSV", records, *defaults, OUT_TYPE=[{"dtype": one.dtype} for one in defaults], field_delim=field_delim
    )
    return [call("output", at, first) for at in builtins.range(len(defaults))]
