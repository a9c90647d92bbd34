"""Layers for a `model_fn`. An unnamed one is numbered, so make them in one order in every mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import ops
from ._arguments import whole
from ._graph import Tensor, call, current
from ._scopes import layer
from .feature_column import input_layer as input_layer
from .variables import declare


def _projected(inputs: Tensor, name: str, units: int) -> Tensor:
    kernel = declare(f"{name}/kernel", [inputs.shape[-1], units], None)
    return call("affine", False, ops.cast(inputs, ops.float32), kernel, declare(f"{name}/bias", [units], "zeros"))


def dense(
    inputs: Tensor,
    units: int,
    activation: str | Callable[[Tensor], Tensor] | None = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = "zeros",
    name: str | None = None,
    *,
    trainable: bool = True,
    reuse: Any = None,
) -> Tensor:
    units = whole("units", units)
    apply = getattr(ops, activation) if isinstance(activation, str) else activation
    with layer(name, "dense", reuse) as path:
        kernel = declare(f"{path}/kernel", [inputs.shape[-1], units], kernel_initializer, trainable)
        bias = declare(f"{path}/bias", [units], bias_initializer, trainable) if use_bias else None
    result = call("affine", apply is ops.relu, ops.cast(inputs, ops.float32), kernel, bias)
    return result if apply in (None, ops.relu) else apply(result)


def embedding(
    ids: Tensor,
    input_dim: int,
    output_dim: int,
    initializer: Any = "random_uniform",
    name: str | None = None,
    *,
    trainable: bool = True,
    reuse: Any = None,
) -> Tensor:
    with layer(name, "embedding", reuse) as path:
        return ops.gather(declare(f"{path}/embeddings", [input_dim, output_dim], initializer, trainable), ids)


def _is_training(training: bool | None) -> bool:
    return current().mode == "train" if training is None else bool(training)


def dropout(inputs: Tensor, rate: float = 0.5, training: bool | None = None) -> Tensor:
    """Without `training`, it drops values in the mode TRAIN."""
    if not _is_training(training) or rate == 0:
        return inputs
    if current().mode != "train":
        raise ValueError(
            "dropout cannot have training=True in evaluation or prediction, whose graphs have no random numbers; "
            "give training=mode == estimo.ModeKeys.TRAIN"
        )
    return call("dropout", rate, inputs)


def layer_normalization(inputs: Tensor, epsilon: float = 1e-3, name: str | None = None) -> Tensor:
    with layer(name, "layer_normalization") as path:
        return call("layer_norm", [path, epsilon], inputs)


def batch_normalization(
    inputs: Tensor,
    momentum: float = 0.99,
    epsilon: float = 1e-3,
    training: bool | None = None,
    name: str | None = None,
    *,
    trainable: bool = True,
    reuse: Any = None,
) -> Tensor:
    """Normalizes the last axis: by the batch if `training`, and else by its moving averages.

    Without `training`, the mode decides. The averages move by themselves, with each step that trains the layer.
    """
    if not 0 <= momentum < 1:
        raise ValueError(f"momentum must be from 0 up to, but not, 1, and is {momentum}; the axis is always the last")
    uses_batch = _is_training(training) and (trainable or training is not None)
    shape = [inputs.shape[-1]]
    with layer(name, "batch_normalization", reuse) as path:
        gamma = declare(f"{path}/gamma", shape, "ones", trainable)
        beta = declare(f"{path}/beta", shape, "zeros", trainable)
        mean = declare(f"{path}/moving_mean", shape, "zeros", trainable=False)
        variance = declare(f"{path}/moving_variance", shape, "ones", trainable=False)
    inputs = ops.cast(inputs, ops.float32)
    if uses_batch and trainable and current().mode == "train":
        return call("batch_norm", [path, momentum, epsilon], inputs)
    if uses_batch:
        rows = ops.reshape(inputs, [-1, *shape])
        mean = ops.reduce_mean(rows, 0)
        variance = ops.reduce_mean(ops.square(rows - mean), 0)
    return (inputs - mean) * (ops.rsqrt(variance + epsilon) * gamma) + beta


def attention(
    query: Tensor,
    memory: Tensor | None = None,
    num_heads: int = 1,
    mask: Tensor | None = None,
    causal: bool = False,
    name: str | None = None,
) -> Tensor:
    """From `[batch, length, width]` to the same. `memory` is the query by default; `mask` is true where it counts."""
    width = query.shape[-1] or 0
    memory = query if memory is None else memory
    with layer(name, "attention") as path:
        sources = {"query": query, "key": memory, "value": memory}
        parts = [_projected(source, f"{path}/{part}", width) for part, source in sources.items()]
        mixed = call("attend", [whole("num_heads", num_heads), causal], *parts, mask)
        return _projected(mixed, f"{path}/output", width)


def _recurrent(kind: str, inputs: Tensor, units: int, mask: Tensor | None, name: str | None) -> Tensor:
    with layer(name, kind) as path:
        return call("recurrent", [path, kind == "lstm", whole("units", units)], inputs, mask)


def gru(
    inputs: Tensor, units: int, mask: Tensor | None = None, return_sequences: bool = False, name: str | None = None
) -> Tensor:
    """Keras's GRU over `[batch, time, width]`. Where `mask` is false, the state stays as it was."""
    states = _recurrent("gru", inputs, units, mask, name)
    return states if return_sequences else states[:, -1]


def lstm(
    inputs: Tensor, units: int, mask: Tensor | None = None, return_sequences: bool = False, name: str | None = None
) -> Tensor:
    """As `gru`, for Keras's LSTM."""
    states = _recurrent("lstm", inputs, units, mask, name)
    return states if return_sequences else states[:, -1]
