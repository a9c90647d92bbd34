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
from ._arguments import names_in, refuse_hooks, whole_or_none
from ._config import RunConfig, WarmStartSettings
from ._inputs import Rows, as_pairs
from ._model_fn import LONE_OUTPUT, ModeKeys, Tracer
from ._predictor import answers, evaluation, other_label
from ._progress import Progress, warn
from ._signals import saving_on_signals
from ._tables import to_json
from .export import ServingInput, ServingInputFn


def _as_array(value: Any, floats: type) -> Any:
    """With Estimator's types."""
    array = np.asarray(value)
    if array.dtype.kind == "U":
        array = np.char.encode(array, "utf-8").astype(object)
    elif array.dtype.kind in "fO" and not isinstance(value, dict):
        array = array.astype(floats)
    return array[()]


def describe_if_trained(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Empty if there is no model at the path."""
    try:
        return json.loads(_native.inspect(os.fsdecode(path)))
    except (OSError, ValueError):
        return {}


def _log_evaluation(folder: str, metrics: Mapping[str, Any]) -> None:
    scalars = [(name, value) for name, value in metrics.items() if value is not None and name != "global_step"]
    try:
        _native.log_evaluation(folder, metrics["global_step"], scalars)
    except OSError as cause:
        # A model that may only be read can still be measured.
        warn(f"the evaluation is not logged for TensorBoard: {cause}")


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

    def _spec(self, rows: Rows, steps: int | None) -> dict[str, Any] | None:
        """That of a model which is stated, and is not a custom one. The run takes at most `steps`."""
        return None

    def _eval_settings(self) -> dict[str, Any]:
        """What the estimator's own arguments say of an evaluation, whatever the model was trained with."""
        return {}

    def _label_of(self, rows: Rows) -> str | None:
        return rows.label

    def _about(self) -> dict[str, Any]:
        """Empty until there is a checkpoint."""
        return describe_if_trained(self.model_dir)

    def _rows(self, data: Any, options: Mapping[str, Any], mode: str, label: str | None = None) -> Rows:
        label = label or self._label or (self._about().get("label") if mode != ModeKeys.PREDICT else None)
        return Rows(data, options, {"mode": mode, "params": self.params, "config": self.config}, label)

    def _path(self, checkpoint_path: str | os.PathLike[str] | None) -> str:
        return os.fsdecode(checkpoint_path or self.model_dir)

    def _load(self, path: str) -> _native.Predictor:
        return _native.Predictor(path, None, Progress())

    def _run(
        self,
        rows: Rows,
        steps: int | None,
        max_steps: int | None,
        progress: Progress,
        settings: Mapping[str, Any],
        evaluating: Mapping[str, Any],
    ) -> dict[str, Any]:
        """`evaluating` has the job's keys for its evaluations and exports."""
        limit = steps or max_steps
        spec = self._spec(rows, limit)
        own = {
            "train.epochs": rows.how.num_epochs or (None if limit and not rows.is_stream else 1),
            "train.max_steps": limit,
            "train.shuffle": rows.how.shuffle,
            "train.warm_start_from": self._warm_start,
            "train.early_stopping": None,
            "eval": None,
        }
        if rows.how.batch_size:
            own["train.batch_size"] = rows.how.batch_size
        traced = None
        if self._tracer:
            traced = self._tracer.for_training(rows)
            own["model.label"] = self._tracer.label
        elif spec is None and other_label(rows.label, self._about()):
            raise ValueError(f"the model in {self.model_dir} cannot go on with another label, {rows.label!r}")
        stop = _native.Stop()
        job = {
            "yaml": spec and to_json(spec),
            "traced": traced,
            "settings": as_pairs({**self.config._settings(), **rows.settings(), **own, **settings}),
            "job_dir": self.model_dir,
            "train": rows.native(is_bounded=bool(limit)),
            "max_steps": max_steps,
            "stop": stop,
            "eval": None,
            "eval_settings": [],
            "eval_label": None,
            "eval_name": None,
            "receivers": [],
            **evaluating,
        }
        with saving_on_signals(stop):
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
        refuse_hooks(hooks)
        if steps is not None and max_steps is not None:
            raise ValueError("give steps or max_steps, not both")
        steps = whole_or_none("steps", steps)
        max_steps = whole_or_none("max_steps", max_steps)
        with Progress(self.config.log_step_count_steps) as progress:
            self._run(self._rows(input_fn, options, ModeKeys.TRAIN), steps, max_steps, progress, {}, {})
        return self

    def eval_dir(self, name: str | None = None) -> str:
        """The folder of the events of the evaluations with this name."""
        if name and (not isinstance(name, str) or "/" in name or not name.isprintable()):
            raise ValueError(f"an evaluation's name must be a plain name for a folder, not {name!r}")
        return os.path.join(self.model_dir, f"eval_{name}" if name else "eval")

    def evaluate(
        self,
        input_fn: Any,
        steps: int | None = None,
        checkpoint_path: str | os.PathLike[str] | None = None,
        name: str | None = None,
        *,
        hooks: Sequence[Any] | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Returns the metrics and `global_step`, of every row once or of `steps` batches. `eval_dir` gets them too."""
        refuse_hooks(hooks)
        folder = self.eval_dir(name)
        path = self._path(checkpoint_path)
        model = self._load(path)
        about = json.loads(_native.inspect(path))
        rows = self._rows(input_fn, options, ModeKeys.EVAL, self._label or about["label"])
        label = other_label(rows.label, about)
        traced = None
        if self._tracer and about["model_type"] == "custom":
            # The graph reads the label under the name that these rows give it.
            traced = self._tracer.for_rows(rows, ModeKeys.EVAL, _native.stored_graphs(path))
            label = None
        model = model.changed(as_pairs(self._eval_settings() if about["model_type"] else {}), traced)
        metrics = evaluation(model, rows, about, steps=steps, label=label, threads=self.config.threads)
        # An export is never written to.
        if checkpoint_path or about["kind"] == "job":
            _log_evaluation(folder, metrics)
        return metrics

    def predict(
        self,
        input_fn: Any,
        predict_keys: str | Sequence[str] | None = None,
        checkpoint_path: str | os.PathLike[str] | None = None,
        keys: str | Sequence[str] = (),
        *,
        hooks: Sequence[Any] | None = None,
        **options: Any,
    ) -> Iterator[Any]:
        """Yields a dict of arrays for each row. `keys` are fields to copy into it."""
        refuse_hooks(hooks)
        path = self._path(checkpoint_path)
        model = self._load(path)
        rows = self._rows(input_fn, options, ModeKeys.PREDICT)
        if self._tracer:
            model = model.changed([], self._tracer.for_rows(rows, ModeKeys.PREDICT, _native.stored_graphs(path)))
        wanted = names_in(predict_keys)
        copied = names_in(keys)
        floats = np.float64 if describe_if_trained(path).get("has_precise_label") else np.float32

        def converted(answer: dict[str, Any]) -> Any:
            if isinstance(answer.get("error"), str):
                # A bad row that the input's settings skip.
                return answer
            is_text = "translations" in answer
            if wanted:
                if not answer.keys() & set(wanted):
                    raise ValueError(f"predict_keys must name some of {list(answer)}")
                answer = {name: value for name, value in answer.items() if name in wanted or name in copied}
            if not is_text:
                answer = {name: value if name in copied else _as_array(value, floats) for name, value in answer.items()}
            return answer[LONE_OUTPUT] if list(answer) == [LONE_OUTPUT] else answer

        return map(converted, answers(model, rows, copied, self.config.threads))

    def export_saved_model(
        self,
        export_dir_base: str | os.PathLike[str],
        serving_input_receiver_fn: ServingInputFn = None,
        checkpoint_path: str | os.PathLike[str] | None = None,
        *,
        keys: str | Sequence[str] = (),
    ) -> str:
        """Adds a SavedModel to the base, and returns its folder. `keys` pass from an instance to its answer."""
        path = self._path(checkpoint_path)
        model = self._load(path)
        given = ServingInput(serving_input_receiver_fn, names_in(keys))
        traced = self._tracer.for_export(given.features, _native.stored_graphs(path)) if self._tracer else None
        model = model.changed(as_pairs({f"eval.{key}": value for key, value in given.settings.items()}), traced)
        return model.export(os.fsdecode(export_dir_base), given.receiver)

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
