"""Early stopping, as hooks of a `TrainSpec`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from ._arguments import whole, whole_or_none
from ._progress import warn


@dataclass(frozen=True)
class EarlyStopping:
    metric_name: str
    higher_is_better: bool
    max_steps_without_improvement: int
    min_steps: int = 0
    # By default, at each checkpoint or else after each epoch. The clock plays no part.
    run_every_steps: int | None = None
    eval_dir: str | os.PathLike[str] | None = None
    run_every_secs: float | None = None

    def settings(self, eval_dir: str, checkpoint_steps: int | None) -> dict[str, Any]:
        """Those of the spec, for a run that writes its evaluations to `eval_dir`."""
        if self.eval_dir is not None and os.path.abspath(self.eval_dir) != os.path.abspath(eval_dir):
            raise ValueError(f"early stopping follows the EvalSpec, so its eval_dir can only be {eval_dir!r}")
        if self.run_every_secs is not None:
            warn("run_every_secs has no effect: early stopping is checked at each evaluation; see run_every_steps")
        patience = "max_steps_without_" + ("increase" if self.higher_is_better else "decrease")
        rule = {
            "metric": self.metric_name,
            "higher_is_better": self.higher_is_better,
            patience: whole(patience, self.max_steps_without_improvement),
            "min_steps": whole("min_steps", self.min_steps, 0),
        }
        every_steps = whole_or_none("run_every_steps", self.run_every_steps) or checkpoint_steps
        return {"train.early_stopping": rule, "eval.every_steps": every_steps}


def stop_if_no_decrease_hook(
    estimator: Any,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: Any = None,
    min_steps: int = 0,
    run_every_secs: Any = None,
    run_every_steps: int | None = None,
) -> EarlyStopping:
    patience = max_steps_without_decrease
    return EarlyStopping(metric_name, False, patience, min_steps, run_every_steps, eval_dir, run_every_secs)


def stop_if_no_increase_hook(
    estimator: Any,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: Any = None,
    min_steps: int = 0,
    run_every_secs: Any = None,
    run_every_steps: int | None = None,
) -> EarlyStopping:
    patience = max_steps_without_increase
    return EarlyStopping(metric_name, True, patience, min_steps, run_every_steps, eval_dir, run_every_secs)
