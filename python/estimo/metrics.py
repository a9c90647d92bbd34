"""Metrics for `eval_metric_ops`, each over all the rows of an evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import ops
from ._graph import Tensor, as_tensor, call
from .losses import matched, spread


@dataclass(frozen=True, eq=False)
class Metric:
    kind: str
    first: Tensor
    second: Tensor


def _ratio(kind: str, values: Tensor, weights: Any) -> Metric:
    values = ops.cast(values, ops.float32)
    counts = spread(1.0 if weights is None else weights, values)
    return Metric(kind, values * counts, counts)


def mean(values: Tensor, weights: Any = None) -> Metric:
    return _ratio("ratio", values, weights)


def accuracy(labels: Any, predictions: Tensor, weights: Any = None) -> Metric:
    return mean(matched(labels, predictions) == predictions, weights)


def mean_squared_error(labels: Any, predictions: Tensor, weights: Any = None) -> Metric:
    return mean(ops.square(predictions - matched(labels, predictions)), weights)


def root_mean_squared_error(labels: Any, predictions: Tensor, weights: Any = None) -> Metric:
    return _ratio("root_ratio", ops.square(predictions - matched(labels, predictions)), weights)


def mean_absolute_error(labels: Any, predictions: Tensor, weights: Any = None) -> Metric:
    return mean(abs(predictions - matched(labels, predictions)), weights)


def _flags(values: Tensor) -> Tensor:
    """As in TensorFlow, all but zero is true."""
    return ops.cast(ops.cast(values, ops.float32) != 0, ops.float32)


def _share(hits: Tensor, among: Tensor, weights: Any) -> Metric:
    return mean(_flags(hits), _flags(among) * spread(1.0 if weights is None else weights, _flags(among)))


def precision(labels: Any, predictions: Tensor, weights: Any = None) -> Metric:
    return _share(call("matched_to", None, as_tensor(labels), predictions), predictions, weights)


def recall(labels: Any, predictions: Tensor, weights: Any = None) -> Metric:
    return _share(predictions, call("matched_to", None, as_tensor(labels), predictions), weights)


def auc(labels: Any, predictions: Tensor) -> Metric:
    """It is exact."""
    return Metric("auc", matched(labels, predictions), predictions)
