"""The settings of an estimator's runs."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from ._arguments import whole_or_none
from ._progress import warn

# Each with the least that it may be.
_COUNTS = {
    "tf_random_seed": 0,
    "save_summary_steps": 0,
    "save_checkpoints_steps": 1,
    "keep_checkpoint_max": 0,
    "log_step_count_steps": 1,
    "threads": 1,
}


@dataclasses.dataclass(frozen=True)
class RunConfig:
    model_dir: str | os.PathLike[str] | None = None
    tf_random_seed: int | None = None
    save_summary_steps: int | None = 100
    save_checkpoints_steps: int | None = None
    save_checkpoints_secs: float | None = None
    # There is no session. Only its `intra_op_parallelism_threads` counts, in place of `threads`.
    session_config: Any = None
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_every_n_hours: float | None = None
    # By default, the clock decides when progress is logged.
    log_step_count_steps: int | None = None
    # By default, one for each core.
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.threads is None:
            object.__setattr__(self, "threads", getattr(self.session_config, "intra_op_parallelism_threads", 0) or None)
        for name, least in _COUNTS.items():
            object.__setattr__(self, name, whole_or_none(name, getattr(self, name), least))

    def replace(self, **changes: Any) -> RunConfig:
        cadences = {"save_checkpoints_steps": None, "save_checkpoints_secs": None}
        return dataclasses.replace(self, **((cadences if cadences.keys() & changes else {}) | changes))

    def _settings(self) -> dict[str, Any]:
        if self.session_config is not None:
            warn("estimo has no session: of session_config, only intra_op_parallelism_threads has an effect")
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

    def __post_init__(self) -> None:
        # To Estimator that means no variable, and to a spec it means all.
        if self.vars_to_warm_start is None or self.vars_to_warm_start in ([], ()):
            raise ValueError("vars_to_warm_start names no variable; give patterns, or leave out warm_start_from")
