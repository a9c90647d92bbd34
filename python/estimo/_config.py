"""The settings of an estimator's runs."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class RunConfig:
    model_dir: str | os.PathLike[str] | None = None
    tf_random_seed: int | None = None
    save_summary_steps: int | None = 100
    save_checkpoints_steps: int | None = None
    save_checkpoints_secs: float | None = None
    # Taken for Estimator's sake, as is `log_step_count_steps`.
    session_config: Any = None
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_every_n_hours: float | None = None
    log_step_count_steps: int | None = None
    # By default, one for each core.
    threads: int | None = None

    def replace(self, **changes: Any) -> RunConfig:
        cadences = {"save_checkpoints_steps": None, "save_checkpoints_secs": None}
        return dataclasses.replace(self, **((cadences if cadences.keys() & changes else {}) | changes))

    def _settings(self) -> dict[str, Any]:
        return {
            "train.seed": self.tf_random_seed,
            "train.save_summary_steps": self.save_summary_steps or 0,
            "train.save_checkpoints_steps": self.save_checkpoints_steps,
            "train.save_checkpoints_secs": self.save_checkpoints_secs,
            "train.keep_checkpoint_max": self.keep_checkpoint_max or 0,
            "train.keep_checkpoint_every_n_hours": self.keep_checkpoint_every_n_hours,
        }


@dataclasses.dataclass(frozen=True)
class WarmStartSettings:
    ckpt_to_initialize_from: str | os.PathLike[str]
    vars_to_warm_start: str | Sequence[str] = ".*"
