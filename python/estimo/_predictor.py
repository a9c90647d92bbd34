"""A trained model, loaded to answer."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _native
from ._arguments import names_in, whole_or_none
from ._inputs import Rows, as_pairs
from ._progress import Progress
from ._values import as_json

IMPORTED_BATCH_SIZE = 128


def evaluation(
    model: _native.Predictor,
    rows: Rows,
    about: Mapping[str, Any],
    *,
    steps: int | None,
    label: str | None,
    by: str | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """`about` describes the model, and `label` is a field to read in place of its own."""
    steps = whole_or_none("steps", steps)
    settings = rows.settings()
    if about["model_type"] and rows.batch_size:
        settings["eval.batch_size"] = rows.batch_size
    elif steps and not rows.is_stream and rows.batch_size not in (None, IMPORTED_BATCH_SIZE):
        raise ValueError(f"a model that runs by its exported graph counts steps with batch_size={IMPORTED_BATCH_SIZE}")
    model = model.changed(as_pairs(settings), None)
    with Progress() as progress:
        # A stream's steps are its own batches, and it is read on the thread that made it.
        asked = (None if rows.is_stream else steps, label, by)
        found = json.loads(model.evaluate(rows.native(steps), asked, progress, 1 if rows.is_stream else threads))
    return found["metrics"] | {"global_step": found["global_step"]} | ({"groups": found["groups"]} if by else {})


def other_label(label: str | None, about: Mapping[str, Any]) -> str | None:
    """The label's field, unless it is the one that the model was trained on."""
    trained = "target" if about["model_type"] == "translator" else about["label"]
    return None if label == trained else label


def answers(model: _native.Predictor, rows: Rows, keys: Sequence[str], threads: int | None) -> Iterator[dict[str, Any]]:
    model = model.changed(rows.setting_pairs(), None)
    parts: Any = rows.tables(None, is_bounded=True) if rows.is_stream else [rows.native()]
    for part in parts:
        with Progress() as progress:
            lines = model.predict(part, keys, progress, 1 if rows.is_stream else threads)
        yield from map(json.loads, lines.splitlines())


class Predictor:
    """What `load` returns. Threads may share one."""

    def __init__(self, path: str | os.PathLike[str], signature_name: str | None = None) -> None:
        self._path = os.fsdecode(path)
        self._model = _native.Predictor(self._path, signature_name, Progress())

    @property
    def global_step(self) -> int:
        return self._model.global_step()

    def describe(self) -> dict[str, Any]:
        """What `estimo inspect --json` prints."""
        return json.loads(_native.inspect(self._path))

    def predict(self, data: Any, keys: str | Sequence[str] = (), **options: Any) -> list[dict[str, Any]]:
        """Answers a list of instances, or any other input. Files in a list must be `Path`s."""
        keys = names_in(keys)
        if isinstance(data, list) and not options and not any(isinstance(item, (os.PathLike, tuple)) for item in data):
            lines = self._model.answer(json.dumps(as_json(data)), Progress())
            found = json.loads("[" + lines.rstrip("\n").replace("\n", ",") + "]")
            return [{key: instance[key] for key in keys} | answer for instance, answer in zip(data, found)]
        return list(answers(self._model, Rows(data, options, {}, None), keys, None))

    def evaluate(self, data: Any, steps: int | None = None, by: str | None = None, **options: Any) -> dict[str, Any]:
        """Measures the model. One of TensorFlow's or Paddle's needs `label=`, or `(features, labels)`."""
        about = self.describe()
        rows = Rows(data, options, {}, about["label"])
        label = rows.label if about["model_type"] else rows.label or "label"
        return evaluation(self._model, rows, about, steps=steps, label=other_label(label, about), by=by)

    def export(self, export_dir_base: str | os.PathLike[str] | None = None) -> str:
        return self._model.export(None if export_dir_base is None else os.fsdecode(export_dir_base), None)


def load(path: str | os.PathLike[str], signature_name: str | None = None) -> Predictor:
    """Loads a job folder, a checkpoint, an export of estimo's or TensorFlow's, a folder of them, or a Paddle model."""
    return Predictor(path, signature_name)
