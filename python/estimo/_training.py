"""Training with evaluations and exports on the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._estimator import Estimator
from ._inputs import Rows
from ._model_fn import ModeKeys
from ._progress import Progress
from .experimental import EarlyStopping
from .export import ServingInputFn, serving_input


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
        keys: Sequence[str] = (),
    ) -> None:
        self.name = name or f"{self._KIND}_exporter"
        self._input = serving_input_receiver_fn or serving_input_fn
        self._settings = {
            "type": self._KIND,
            "name": self.name,
            "exports_to_keep": exports_to_keep or 0,
            "keys": list(keys),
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
    name: str | None = None
    exporters: Exporter | Sequence[Exporter] | None = None
    start_delay_secs: float = 0
    # Without it, each of `save_checkpoints_steps` is evaluated, or else every 600 seconds.
    throttle_secs: float | None = None


def _schedule(estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec) -> dict[str, Any]:
    hooks, steps = list(train_spec.hooks or ()), estimator.config.save_checkpoints_steps
    if len(hooks) > 1 or not all(isinstance(hook, EarlyStopping) for hook in hooks):
        raise ValueError("the one hook that a TrainSpec takes is from estimo.experimental, for early stopping")
    for hook in hooks:
        stopping = {key: value for key, value in vars(hook).items() if key != "run_every_steps"}
        return {"train.early_stopping": stopping, "eval.every_steps": hook.run_every_steps or steps}
    if steps and not eval_spec.throttle_secs:
        return {"eval.every_steps": steps}
    return {"eval.every_secs": eval_spec.throttle_secs or None, "eval.start_delay_secs": eval_spec.start_delay_secs}


def train_and_evaluate(
    estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec
) -> tuple[dict[str, Any], list[str]]:
    """Returns the last metrics, and the export of the final model or else of the best one."""
    rows = estimator._rows(train_spec.input_fn, {}, ModeKeys.TRAIN)
    label = estimator._label_of(rows)
    judged = Rows(
        eval_spec.input_fn, {}, {"mode": ModeKeys.EVAL, "params": estimator.params, "config": estimator.config}, label
    )
    exporters = [eval_spec.exporters] if isinstance(eval_spec.exporters, Exporter) else eval_spec.exporters or []
    inputs = [serving_input(exporter._input) for exporter in exporters]
    settings = _schedule(estimator, train_spec, eval_spec) | {
        "eval.steps": None if judged.is_stream else eval_spec.steps,
        "eval.batch_size": judged.how.batch_size,
        "eval.exporters": [exporter._settings | own for exporter, (own, _) in zip(exporters, inputs)],
    }
    receivers = [(exporter.name, receiver) for exporter, (_, receiver) in zip(exporters, inputs) if receiver]
    with Progress() as progress:
        kept = judged.kept(eval_spec.steps, progress)
        report = estimator._run(rows, None, train_spec.max_steps, progress, settings, eval=kept, receivers=receivers)
    return report["metrics"] | {"global_step": report["global_step"]}, [path for path in [report["export_dir"]] if path]
