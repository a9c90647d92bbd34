"""Layers for a `model_fn`. An unnamed one is numbered, so make them in one order in every mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import ops
from ._graph import Tensor, call, layer_name
from .feature_column import input_layer as input_layer
from .variables import declare


def _dense(
    inputs: Tensor, name: str, units: int, relu: bool = False, starts: tuple[Any, Any] = (None, "zeros")
) -> Tensor:
    kernel = declare(f"{name}/kernel", [inputs.shape[-1], units], starts[0])
    bias = None if starts[1] is None else declare(f"{name}/bias", [units], starts[1])
    return call("affine", relu, ops.cast(inputs, ops.float32), kernel, bias)


def dense(
    inputs: Tensor,
    units: int,
    activation: str | Callable[[Tensor], Tensor] | None = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = "zeros",
    name: str | None = None,
) -> Tensor:
    apply = getattr(ops, activation) if isinstance(activation, str) else activation
    starts = (kernel_initializer, bias_initializer if use_bias else None)
    result = _dense(inputs, layer_name(name, "dense"), units, apply is ops.relu, starts)
    return result if apply in (None, ops.relu) else apply(result)


def embedding(
    ids: Tensor, input_dim: int, output_dim: int, initializer: Any = "random_uniform", name: str | None = None
) -> Tensor:
    return ops.gather(declare(f"{layer_name(name, 'embedding')}/embeddings", [input_dim, output_dim], initializer), ids)


def dropout(inputs: Tensor, rate: float = 0.5, training: bool = True) -> Tensor:
    """It drops values only in the mode TRAIN."""
    return call("dropout", rate, inputs) if training else inputs


def layer_normalization(inputs: Tensor, epsilon: float = 1e-3, name: str | None = None) -> Tensor:
    return call("layer_norm", [layer_name(name, "layer_normalization"), epsilon], inputs)


def batch_normalization(
    inputs: Tensor, momentum: float = 0.99, epsilon: float = 1e-3, training: bool | None = None, name: str | None = None
) -> Tensor:
    """The mode decides whether it learns, whatever `training` is. Its averages move with each step by themselves."""
    return call("batch_norm", [layer_name(name, "batch_normalization"), momentum, epsilon], inputs)


def attention(
    query: Tensor,
    memory: Tensor | None = None,
    num_heads: int = 1,
    mask: Tensor | None = None,
    causal: bool = False,
    name: str | None = None,
) -> Tensor:
    """From `[batch, length, width]` to the same. `memory` is the query by default; `mask` is true where it counts."""
    name, width, memory = layer_name(name, "attention"), query.shape[-1] or 0, query if memory is None else memory
    parts = [_dense(x, f"{name}/{part}", width) for part, x in (("query", query), ("key", memory), ("value", memory))]
    return _dense(call("attend", [num_heads, causal], *parts, mask), f"{name}/output", width)


def gru(
    inputs: Tensor, units: int, mask: Tensor | None = None, return_sequences: bool = False, name: str | None = None
) -> Tensor:
    """Keras's GRU over `[batch, time, width]`. Where `mask` is false, the state stays as it was."""
    states = call("recurrent", [layer_name(name, "gru"), False, units], inputs, mask)
    return states if return_sequences else states[:, -1]


def lstm(
    inputs: Tensor, units: int, mask: Tensor | None = None, return_sequences: bool = False, name: str | None = None
) -> Tensor:
    """As `gru`, for Keras's LSTM."""
    states = call("recurrent", [layer_name(name, "lstm"), True, units], inputs, mask)
    return states if return_sequences else states[:, -1]
