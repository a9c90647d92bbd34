"""The estimator that all others are a kind of."""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._config import RunConfig, WarmStartSettings
from ._inputs import Rows, as_pairs
from ._model_fn import LONE_OUTPUT, ModeKeys, Tracer
from ._predictor import answers, evaluation
from ._progress import Progress
from ._tables import to_json
from .export import ServingInputFn, serving_input


def _as_array(value: Any) -> Any:
    """With Estimator's types."""
    array = np.asarray(value)
    if array.dtype.kind == "U":
        array = np.char.encode(array, "utf-8").astype(object)
    elif array.dtype.kind in "fO" and not isinstance(value, dict):
        array = array.astype(np.float32)
    return array[()]


class Estimator:
    """A model in a folder. With a `model_fn` it is a custom one; with only `model_dir`, whichever the folder holds."""

    def __init__(
        self,
        model_fn: Callable[..., Any] | None = None,
        model_dir: str | os.PathLike[str] | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: str | os.PathLike[str] | WarmStartSettings | None = None,
        *,
        label: str | None = None,
    ) -> None:
        config = config or RunConfig()
        if model_dir and config.model_dir and os.fspath(model_dir) != os.fspath(config.model_dir):
            raise ValueError(f"model_dir is {model_dir!r}, but that of the config is {config.model_dir!r}")
        self.model_fn, self.params, self._label = model_fn, {} if params is None else params, label
        given = model_dir or config.model_dir
        if not given and not self._is_stated():
            raise ValueError("an estimator needs its model, or the model_dir of one that was trained")
        self.model_dir = os.fsdecode(given) if given else tempfile.mkdtemp(prefix="estimo-")
        self.config = config.replace(model_dir=self.model_dir)
        is_whole = isinstance(warm_start_from, WarmStartSettings)
        self._warm_start: Any = dataclasses.asdict(warm_start_from) if is_whole else warm_start_from  # type: ignore[arg-type]
        self._tracer = Tracer(model_fn, self.params, self.config) if model_fn else None
        if not self._is_stated():
            _native.inspect(self.model_dir)

    def _is_stated(self) -> bool:
        return self.model_fn is not None

    def _spec(self, rows: Rows) -> dict[str, Any] | None:
        """That of a model which is stated, and is not a custom one."""
        return None

    def _label_of(self, rows: Rows) -> str | None:
        return rows.label

    def _about(self) -> dict[str, Any]:
        """Empty until there is a checkpoint."""
        try:
            return json.loads(_native.inspect(self.model_dir))
        except (OSError, ValueError):
            return {}

    def _rows(self, data: Any, options: Mapping[str, Any], mode: str) -> Rows:
        label = self._label or (self._about().get("label") if mode != ModeKeys.PREDICT else None)
        return Rows(data, options, {"mode": mode, "params": self.params, "config": self.config}, label)

    def _load(self, checkpoint_path: str | os.PathLike[str] | None) -> _native.Predictor:
        return _native.Predictor(os.fsdecode(checkpoint_path or self.model_dir), None, Progress())

    def _run(
        self,
        rows: Rows,
        steps: int | None,
        max_steps: int | None,
        progress: Progress,
        settings: Mapping[str, Any],
        **job: Any,
    ) -> dict[str, Any]:
        if steps is not None and max_steps is not None:
            raise ValueError("give steps or max_steps, not both")
        if any(limit is not None and limit <= 0 for limit in (steps, max_steps)):
            raise ValueError("steps and max_steps must be above 0")
        how, is_bounded, spec = rows.how, bool(steps or max_steps), self._spec(rows)
        own = {
            "train.epochs": how.num_epochs or (None if is_bounded and not rows.is_stream else 1),
            "train.max_steps": steps or max_steps,
            "train.shuffle": how.shuffle,
            "train.warm_start_from": self._warm_start,
            "train.early_stopping": None,
            "eval": None,
        }
        own |= {"train.batch_size": how.batch_size} if how.batch_size else {}
        traced = None
        if self._tracer:
            traced = self._tracer.trace(rows, ModeKeys.TRAIN)
            own["model.label"] = self._tracer.label
        job = {"eval": None, "receivers": []} | job
        job |= {
            "yaml": spec and to_json(spec),
            "traced": traced,
            "settings": as_pairs({**self.config._settings(), **rows.settings(), **own, **settings}),
            "job_dir": self.model_dir,
            "train": rows.native(is_bounded=is_bounded),
            "max_steps": max_steps,
        }
        return json.loads(_native.train(job, progress, self.config.threads))

    def train(
        self,
        input_fn: Any,
        hooks: Sequence[Any] | None = None,
        steps: int | None = None,
        max_steps: int | None = None,
        **options: Any,
    ) -> Estimator:
        """Trains for `steps` more, up to `max_steps` in all, or for the input's epochs. `options` are `Input`'s."""
        if hooks:
            raise ValueError("the only hooks are those of early stopping, which need train_and_evaluate")
        with Progress() as progress:
            self._run(self._rows(input_fn, options, ModeKeys.TRAIN), steps, max_steps, progress, {})
        return self

    def evaluate(
        self,
        input_fn: Any,
        steps: int | None = None,
        checkpoint_path: str | os.PathLike[str] | None = None,
        name: str | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Returns the metrics and `global_step`, of every row once or of `steps` batches."""
        model, rows, about = self._load(checkpoint_path), self._rows(input_fn, options, ModeKeys.EVAL), self._about()
        if self._tracer:
            model = model.changed([], self._tracer.trace(rows, ModeKeys.EVAL))
        is_renamed = about.get("model_type") not in ("custom", "translator") and rows.label != about.get("label")
        return evaluation(model, rows, (steps, rows.label if is_renamed else None, None), self.config.threads)

    def predict(
        self,
        input_fn: Any,
        predict_keys: str | Sequence[str] | None = None,
        checkpoint_path: str | os.PathLike[str] | None = None,
        keys: Sequence[str] = (),
        **options: Any,
    ) -> Iterator[Any]:
        """Yields a dict of arrays for each row. `keys` are fields to copy into it."""
        model, rows = self._load(checkpoint_path), self._rows(input_fn, options, ModeKeys.PREDICT)
        if self._tracer:
            model = model.changed([], self._tracer.trace(rows, ModeKeys.PREDICT))
        wanted = [predict_keys] if isinstance(predict_keys, str) else predict_keys

        def converted(answer: dict[str, Any]) -> Any:
            if wanted and not answer.keys() & set(wanted):
                raise ValueError(f"predict_keys must name some of {list(answer)}")
            stays = ("error", *keys) if "translations" not in answer else answer
            answer = {
                name: value if name in stays else _as_array(value)
                for name, value in answer.items()
                if not wanted or name in wanted
            }
            return answer[LONE_OUTPUT] if list(answer) == [LONE_OUTPUT] else answer

        return map(converted, answers(model, rows, keys, self.config.threads))

    def export_saved_model(
        self,
        export_dir_base: str | os.PathLike[str],
        serving_input_receiver_fn: ServingInputFn = None,
        checkpoint_path: str | os.PathLike[str] | None = None,
    ) -> str:
        """Adds a SavedModel to the base, and returns its folder."""
        settings, receiver = serving_input(serving_input_receiver_fn)
        model = self._load(checkpoint_path).changed(
            as_pairs({f"eval.{key}": value for key, value in settings.items()}), None
        )
        return model.export(os.fsdecode(export_dir_base), receiver)

    export_savedmodel = export_saved_model

    def get_variable_names(self) -> list[str]:
        return sorted(
            [
                "global_step",
                *(variable["name"] for variable in json.loads(_native.inspect(self.model_dir))["variables"]),
            ]
        )

    def get_variable_value(self, name: str) -> Any:
        if name == "global_step":
            return np.int64(json.loads(_native.inspect(self.model_dir))["global_step"])
        shape, values = _native.read_variable(self.model_dir, name.removesuffix(":0"))
        return np.frombuffer(values, np.float32).reshape(shape).copy()

    def latest_checkpoint(self) -> str | None:
        return next(
            (os.path.join(self.model_dir, name) for name in reversed(self._about().get("checkpoints", []))), None
        )
