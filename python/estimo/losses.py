"""Losses. Labels of `[n]` fit predictions of `[n, 1]`, and the other way round."""

from __future__ import annotations

from typing import Any

from . import ops
from ._graph import Tensor, as_tensor, call


class Reduction:
    # Over the examples whose weight is not zero.
    MEAN = SUM_OVER_BATCH_SIZE = "mean"
    SUM = "sum"
    NONE = "none"


def matched(labels: Any, predictions: Tensor) -> Tensor:
    return ops.cast(call("matched_to", None, as_tensor(labels), predictions), predictions.dtype)


def spread(weights: Any, values: Tensor) -> Tensor:
    """Weights, lined up with the first axes of the values."""
    weights = ops.cast(weights, ops.float32)
    while 0 < len(weights.shape) < len(values.shape):
        weights = weights[..., None]
    return (weights[..., 0] if len(weights.shape) > len(values.shape) else weights) * ops.ones_like(values)


def _reduced(losses: Tensor, weights: Any, reduction: str) -> Tensor:
    if reduction not in (Reduction.MEAN, Reduction.SUM, Reduction.NONE):
        raise ValueError(f"the reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if weights is None:
        return (
            losses if reduction == "none" else ops.reduce_sum(losses) if reduction == "sum" else ops.reduce_mean(losses)
        )
    weights = spread(weights, losses)
    if reduction != Reduction.MEAN:
        return _reduced(losses * weights, None, reduction)
    return ops.divide_no_nan(ops.reduce_sum(losses * weights), ops.reduce_sum(ops.cast(weights != 0, ops.float32)))


def mean_squared_error(labels: Any, predictions: Tensor, weights: Any = None, reduction: str = "mean") -> Tensor:
    return _reduced(ops.square(predictions - matched(labels, predictions)), weights, reduction)


def absolute_difference(labels: Any, predictions: Tensor, weights: Any = None, reduction: str = "mean") -> Tensor:
    return _reduced(abs(predictions - matched(labels, predictions)), weights, reduction)


def huber_loss(
    labels: Any, predictions: Tensor, weights: Any = None, delta: float = 1.0, reduction: str = "mean"
) -> Tensor:
    error = abs(predictions - matched(labels, predictions))
    near = ops.minimum(error, delta)
    return _reduced(0.5 * ops.square(near) + delta * (error - near), weights, reduction)


def log_loss(
    labels: Any, predictions: Tensor, weights: Any = None, epsilon: float = 1e-7, reduction: str = "mean"
) -> Tensor:
    truth = matched(labels, predictions)
    return _reduced(
        -truth * ops.log(predictions + epsilon) - (1 - truth) * ops.log(1 - predictions + epsilon), weights, reduction
    )


def sigmoid_cross_entropy(
    multi_class_labels: Any, logits: Tensor, weights: Any = None, reduction: str = "mean"
) -> Tensor:
    return _reduced(ops.softplus(logits) - logits * matched(multi_class_labels, logits), weights, reduction)


def softmax_cross_entropy(onehot_labels: Any, logits: Tensor, weights: Any = None, reduction: str = "mean") -> Tensor:
    return _reduced(-ops.reduce_sum(matched(onehot_labels, logits) * ops.log_softmax(logits), -1), weights, reduction)


def sparse_softmax_cross_entropy(
    labels: Any, logits: Tensor, weights: Any = None, label_smoothing: float = 0.0, reduction: str = "mean"
) -> Tensor:
    return _reduced(call("softmax_cross_entropy", label_smoothing, logits, as_tensor(labels)), weights, reduction)
