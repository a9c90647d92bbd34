"""Losses. Labels of `[n]` fit predictions of `[n, 1]`, and the other way round."""

from __future__ import annotations

from typing import Any

from . import ops
from ._graph import Tensor, as_tensor, call


class Reduction:
    """What the sum of the weighted losses is divided by, with TensorFlow 1's names."""

    NONE = "none"
    SUM = "weighted_sum"
    # The sum of the weights.
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


_SHORT_NAMES = {
    "sum": Reduction.SUM,
    "mean": Reduction.SUM_BY_NONZERO_WEIGHTS,
    "sum_over_batch_size": Reduction.SUM_OVER_BATCH_SIZE,
}


def matched(labels: Any, predictions: Tensor) -> Tensor:
    return ops.cast(call("matched_to", None, as_tensor(labels), predictions), predictions.dtype)


def spread(weights: Any, values: Tensor) -> Tensor:
    """Weights, lined up with the first axes of the values."""
    weights = ops.cast(weights, ops.float32)
    while 0 < len(weights.shape) < len(values.shape):
        weights = weights[..., None]
    return (weights[..., 0] if len(weights.shape) > len(values.shape) else weights) * ops.ones_like(values)


def _reduced(losses: Tensor, weights: Any, reduction: str) -> Tensor:
    reduction = _SHORT_NAMES.get(reduction, reduction)
    if reduction not in (Reduction.NONE, Reduction.MEAN, *_SHORT_NAMES.values()):
        raise ValueError(f"the reduction must be one of losses.Reduction, 'mean', 'sum' or 'none', not {reduction!r}")
    if weights is not None:
        weights = spread(weights, losses)
        losses = losses * weights
    if reduction == Reduction.NONE:
        return losses
    if reduction == Reduction.SUM:
        return ops.reduce_sum(losses)
    if weights is None or reduction == Reduction.SUM_OVER_BATCH_SIZE:
        return ops.reduce_mean(losses)
    counts = weights if reduction == Reduction.MEAN else ops.cast(weights != 0, ops.float32)
    return ops.divide_no_nan(ops.reduce_sum(losses), ops.reduce_sum(counts))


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
    multi_class_labels: Any, logits: Tensor, weights: Any = None, reduction: str = "mean", *, label_smoothing: float = 0
) -> Tensor:
    truth = matched(multi_class_labels, logits)
    if label_smoothing:
        truth = truth * (1 - label_smoothing) + label_smoothing / 2
    return _reduced(ops.softplus(logits) - logits * truth, weights, reduction)


def softmax_cross_entropy(
    onehot_labels: Any, logits: Tensor, weights: Any = None, reduction: str = "mean", *, label_smoothing: float = 0
) -> Tensor:
    truth = matched(onehot_labels, logits)
    if label_smoothing:
        truth = truth * (1 - label_smoothing) + label_smoothing / ops.cast(ops.shape(logits)[-1], logits.dtype)
    return _reduced(-ops.reduce_sum(truth * ops.log_softmax(logits), -1), weights, reduction)


def sparse_softmax_cross_entropy(
    labels: Any, logits: Tensor, weights: Any = None, label_smoothing: float = 0.0, reduction: str = "mean"
) -> Tensor:
    return _reduced(call("softmax_cross_entropy", label_smoothing, logits, as_tensor(labels)), weights, reduction)
