"""Tracing a model's function, once for each mode."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._graph import Tensor, as_tensor, call, tracing
from ._inputs import Rows, call_with
from ._progress import warn
from ._tables import to_json
from .metrics import Metric
from .optimizers import TrainOp

# The name of predictions that are one tensor.
LONE_OUTPUT = "output"


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


@dataclass
class EstimatorSpec:
    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: TrainOp | None = None
    # Each is from `estimo.metrics`, or a tensor to average.
    eval_metric_ops: Mapping[str, Any] | None = None
    # Taken for Estimator's sake: an export has all the predictions.
    export_outputs: Any = None


class Tracer:
    def __init__(self, model_fn: Callable[..., Any], params: Any, config: Any) -> None:
        self._model_fn, self._offered = model_fn, {"params": params, "config": config}
        self._traced, self._modes = _native.Traced(), set[str]()
        self.label: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Tracer, (self._model_fn, *self._offered.values())

    def trace(self, rows: Rows, mode: str) -> _native.Traced:
        """Training needs all the modes, since the job folder keeps them."""
        for each in (ModeKeys.TRAIN, ModeKeys.EVAL, ModeKeys.PREDICT) if mode == ModeKeys.TRAIN else (mode,):
            try:
                if each not in self._modes:
                    self._modes.add(each)
                    self._trace(rows, each)
            except Exception as cause:
                if each == mode or each != ModeKeys.PREDICT:
                    self._modes.remove(each)
                    raise
                # Many a model is written only to be trained.
                warn(f"the model cannot predict, since its function fails without labels: {cause!r}")
        return self._traced

    def _trace(self, rows: Rows, mode: str) -> None:
        kinds, given = rows.kinds(), rows.head[0].labels if rows.head else None
        names = given or rows.label or ("label" if "label" in kinds else None)
        if isinstance(names, str) and names not in kinds and mode != ModeKeys.PREDICT:
            raise ValueError(f"the input has no label {names!r}, but only {list(kinds)}")
        with tracing(mode) as graph:
            features = {name: call("input", [name, kind.dtype, [None, *kind.shape]]) for name, kind in kinds.items()}
            taken = {name: features.pop(name, None) for name in ([names] if isinstance(names, str) else names or [])}
            labels = (
                None if mode == ModeKeys.PREDICT or not names else taken[names] if isinstance(names, str) else taken
            )
            if mode == ModeKeys.TRAIN:
                self.label = names if isinstance(names, str) else None
            offered = self._offered | {"mode": mode, "labels": labels}
            second = list(inspect.signature(self._model_fn).parameters)[1:2]
            spec = call_with(
                self._model_fn, offered, features, *([labels] if second and second[0] not in offered else [])
            )
            if not isinstance(spec, EstimatorSpec):
                raise TypeError(f"model_fn must return an EstimatorSpec, not {type(spec).__name__}")
            self._add(graph, spec, mode)

    def _add(self, graph: _native.Graph, spec: EstimatorSpec, mode: str) -> None:
        if mode == ModeKeys.TRAIN and not isinstance(spec.train_op, TrainOp):
            raise ValueError("to train, the EstimatorSpec needs train_op=optimizer.minimize(loss)")
        loss = spec.train_op.loss if mode == ModeKeys.TRAIN and spec.train_op else spec.loss
        predictions = spec.predictions if isinstance(spec.predictions, Mapping) else {LONE_OUTPUT: spec.predictions}
        outputs = [(name, as_tensor(value).handle) for name, value in predictions.items() if value is not None]
        metrics = []
        for name, given in (spec.eval_metric_ops or {}).items():
            metric = given[0] if isinstance(given, tuple) else given
            metric = Metric("mean", metric, metric) if isinstance(metric, Tensor) else metric
            metrics.append((name, metric.kind, metric.first.handle, metric.second.handle))
        optimizer = to_json(spec.train_op.optimizer.settings) if spec.train_op else None
        self._traced.add(graph, None if loss is None else as_tensor(loss).handle, optimizer, outputs, metrics)
