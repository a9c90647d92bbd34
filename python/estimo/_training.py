"""Training with evaluations and exports on the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._arguments import names_in, whole_or_none
from ._estimator import Estimator
from ._model_fn import ModeKeys
from ._progress import Progress
from .experimental import EarlyStopping
from .export import ServingInput, ServingInputFn


class Exporter:
    """`keys` are fields that pass from an instance to its answer. `serving_input_fn` is the older name."""

    _KIND = ""

    def __init__(
        self,
        name: str | None = None,
        serving_input_receiver_fn: ServingInputFn = None,
        exports_to_keep: int | None = 5,
        *,
        serving_input_fn: ServingInputFn = None,
        keys: str | Sequence[str] = (),
    ) -> None:
        if serving_input_receiver_fn and serving_input_fn:
            raise ValueError("give serving_input_receiver_fn or serving_input_fn, not both")
        self.name = name or f"{self._KIND}_exporter"
        self._input = serving_input_receiver_fn or serving_input_fn
        self._keys = names_in(keys)
        self._settings: dict[str, Any] = {
            "type": self._KIND,
            "name": self.name,
            "exports_to_keep": whole_or_none("exports_to_keep", exports_to_keep, 0) or 0,
        }


class LatestExporter(Exporter):
    """Exports after each evaluation."""

    _KIND = "latest"


class FinalExporter(Exporter):
    """Exports when training ends."""

    _KIND = "final"


class BestExporter(Exporter):
    """Exports after each evaluation that beats all before it on `metric`, which is by default the loss."""

    _KIND = "best"

    def __init__(
        self, *arguments: Any, metric: str | None = None, higher_is_better: bool | None = None, **keywords: Any
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._settings |= {"metric": metric, "higher_is_better": higher_is_better}


@dataclass
class TrainSpec:
    input_fn: Any
    max_steps: int | None = None
    hooks: Sequence[EarlyStopping] | None = None


@dataclass
class EvalSpec:
    input_fn: Any
    # By default every row counts.
    steps: int | None = None
    # Its events go to `eval_NAME`.
    name: str | None = None
    exporters: Exporter | Sequence[Exporter] | None = None
    start_delay_secs: float = 0
    # Without it, the model is evaluated as often as it is saved.
    throttle_secs: float | None = None


def _schedule(estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec) -> dict[str, Any]:
    hooks = list(train_spec.hooks or ())
    steps = estimator.config.save_checkpoints_steps
    if len(hooks) > 1 or not all(isinstance(hook, EarlyStopping) for hook in hooks):
        raise ValueError("the one hook that a TrainSpec takes is from estimo.experimental, for early stopping")
    if hooks:
        return hooks[0].settings(estimator.eval_dir(eval_spec.name), steps)
    if steps and not eval_spec.throttle_secs:
        return {"eval.every_steps": steps}
    return {
        "eval.every_secs": eval_spec.throttle_secs or estimator.config.save_checkpoints_secs,
        "eval.start_delay_secs": eval_spec.start_delay_secs,
    }


def train_and_evaluate(
    estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec
) -> tuple[dict[str, Any], list[str]]:
    """Returns the metrics of the model that training ends with, and its export or else that of the best one."""
    max_steps = whole_or_none("max_steps", train_spec.max_steps)
    eval_steps = whole_or_none("the EvalSpec's steps", eval_spec.steps)
    # This refuses a name that is no folder's.
    estimator.eval_dir(eval_spec.name)
    rows = estimator._rows(train_spec.input_fn, {}, ModeKeys.TRAIN)
    label = estimator._label_of(rows)
    if estimator._tracer:
        estimator._tracer.for_training(rows)
        label = estimator._tracer.label
    judged = estimator._rows(eval_spec.input_fn, {}, ModeKeys.EVAL, label)
    if label is None and judged.how.label:
        raise ValueError(f"the EvalSpec has the label {judged.how.label!r}, but training has no one label")

    exporters = [eval_spec.exporters] if isinstance(eval_spec.exporters, Exporter) else eval_spec.exporters or []
    inputs = [ServingInput(exporter._input, exporter._keys) for exporter in exporters]
    receivers = []
    for exporter, given in zip(exporters, inputs):
        if given.receiver is None:
            continue
        if estimator._tracer:
            if served := estimator._tracer.for_export(given.features, None):
                given.receiver.serve(served)
        receivers.append((exporter.name, given.receiver))

    settings = _schedule(estimator, train_spec, eval_spec) | {
        "eval.steps": None if judged.is_stream else eval_steps,
        "eval.batch_size": judged.batch_size,
        "eval.exporters": [exporter._settings | given.settings for exporter, given in zip(exporters, inputs)],
    }
    with Progress(estimator.config.log_step_count_steps) as progress:
        job = {
            "eval": judged.kept(eval_steps, progress),
            "eval_settings": judged.setting_pairs(),
            "eval_label": (label, judged.label) if label and judged.label != label else None,
            "eval_name": eval_spec.name or None,
            "receivers": receivers,
        }
        report = estimator._run(rows, None, max_steps, progress, settings, job)
    metrics = report["metrics"] | {"global_step": report["global_step"]}
    return metrics, [report["export_dir"]] if report["export_dir"] else []
