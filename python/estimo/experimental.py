"""Early stopping, as hooks of a `TrainSpec`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class EarlyStopping:
    metric_name: str
    higher_is_better: bool
    max_steps_without_improvement: int
    min_steps: int = 0
    # By default, at each checkpoint or else after each epoch. The clock plays no part.
    run_every_steps: int | None = None


def stop_if_no_decrease_hook(
    estimator: Any,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: Any = None,
    min_steps: int = 0,
    run_every_secs: Any = None,
    run_every_steps: int | None = None,
) -> EarlyStopping:
    return EarlyStopping(metric_name, False, max_steps_without_decrease, min_steps, run_every_steps)


def stop_if_no_increase_hook(
    estimator: Any,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: Any = None,
    min_steps: int = 0,
    run_every_secs: Any = None,
    run_every_steps: int | None = None,
) -> EarlyStopping:
    return EarlyStopping(metric_name, True, max_steps_without_increase, min_steps, run_every_steps)
