"""The canned estimators, with Estimator's arguments, and the translator."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Optional, Union

import numpy as np

from . import _native
from ._arguments import whole, whole_or_none
from ._config import RunConfig, WarmStartSettings
from ._estimator import Estimator, describe_if_trained
from ._inputs import Rows, as_pairs
from ._tables import Kind
from .feature_column import ColumnSet, FeatureColumn
from .losses import Reduction
from .optimizers import Optimizer

Columns = Optional[Iterable[FeatureColumn]]
Folder = Union[str, "os.PathLike[str]", None]
WarmStart = Union[Folder, WarmStartSettings]
Scale = Union[bool, Mapping[str, float], None]

# Of a stream, to learn vocabularies and means from.
ROWS_TO_LEARN_FROM = 100_000
# A label's scale need only be roughly right, so training does not wait for more.
ROWS_TO_SCALE_BY = 2000

_REDUCTIONS = {
    Reduction.SUM: "sum",
    Reduction.SUM_OVER_BATCH_SIZE: "mean",
    "sum_over_batch_size": "mean",
}
# Each differs from the mean only if the examples have weights.
_WEIGHED_REDUCTIONS = (Reduction.MEAN, Reduction.SUM_BY_NONZERO_WEIGHTS)
_NO_AND_YES = (["no", "yes"], ["No", "Yes"], ["NO", "YES"])


def _setting(key: str, value: Any) -> Any:
    if key.endswith("optimizer"):
        value = value() if callable(value) else value
        return value.settings if isinstance(value, Optimizer) else value
    if key.endswith("activation_fn"):
        if callable(value) and not hasattr(value, "__name__"):
            raise ValueError(f"{key} must be one of estimo.ops or its name, not {value!r}")
        return "linear" if value is None else getattr(value, "__name__", value)
    if key.endswith("hidden_units") and value is not None:
        return [whole(f"each of {key}", units) for units in (value if np.ndim(value) else [value])]
    if key in ("n_classes", "label_dimension"):
        return whole_or_none(key, value)
    return value


def _is_resolved_later(key: str, value: Any) -> bool:
    """Whether training replaces a column's setting by what it finds: the words of a file, or a mean."""
    return key == "file" or key == "normalize" and value is True


def _reduction(given: str, has_weights: bool) -> str:
    if given not in _WEIGHED_REDUCTIONS:
        return _REDUCTIONS.get(given, given)
    if has_weights:
        raise ValueError(f"beside a weight_column, loss_reduction must be SUM or SUM_OVER_BATCH_SIZE, not {given!r}")
    return "mean"


class Canned(Estimator):
    """`label` names the label among the fields of a file or a table.

    A regressor's `normalize_label` is true to learn in standard units, false not to, or `{"mean": ..., "std": ...}`.
    """

    def __init__(self, kind: str, arguments: dict[str, Any]) -> None:
        given = {key: value for key, value in arguments.items() if key not in ("self", "__class__")}
        own = {key: given.pop(key) for key in ("model_dir", "config", "warm_start_from", "label")}
        self._columns = {key: list(given.pop(key) or ()) for key in list(given) if key.endswith("feature_columns")}
        super().__init__(**own)
        if not self._is_stated():
            self._check_restored(kind, given)

        self._vocabulary = given.pop("label_vocabulary", None)
        self._normalize_label = given.pop("normalize_label", None)
        self._weights = given.pop("weight_column")
        if isinstance(self._weights, FeatureColumn) and "normalize" in self._weights.settings:
            raise ValueError("a weight_column cannot have a normalizer_fn; scale the weights in the input")
        given["loss_reduction"] = _reduction(given["loss_reduction"], self._weights is not None)
        self._model = {"type": kind} | {key: _setting(key, value) for key, value in given.items()}

    def _check_restored(self, kind: str, given: Mapping[str, Any]) -> None:
        """With no columns, the folder's spec is the whole model."""
        stored = self._about().get("model_type")
        if stored not in (None, kind):
            raise ValueError(f"{self.model_dir} holds a {stored}, not a {kind}")
        # A user's subclass may have other arguments.
        family = next(ancestor for ancestor in type(self).__mro__ if Canned in ancestor.__bases__)
        parameters = inspect.signature(family).parameters
        for key, value in given.items():
            if not np.array_equal(value, parameters[key].default):
                raise ValueError(f"{key} needs the feature columns too; without them, the model is the folder's own")

    def _is_stated(self) -> bool:
        return any(self._columns.values())

    def _all_columns(self, kinds: Mapping[str, Kind]) -> tuple[ColumnSet, dict[str, Any]]:
        """With the keys of the spec's `model` that name them."""
        columns = ColumnSet(kinds)
        names: dict[str, Any] = {key: columns.add_all(some) for key, some in self._columns.items()}
        is_column = isinstance(self._weights, FeatureColumn)
        names["weight_column"] = columns.add(self._weights) if is_column else self._weights
        return columns, names

    def _load(self, path: str) -> _native.Predictor:
        """Refuses a folder whose model would answer otherwise than the one that the arguments describe."""
        if self._is_stated():
            columns, names = self._all_columns({})
            del names["weight_column"]
            stated = {f"model.{key}": value for key, value in (self._model | names).items() if "optimizer" not in key}
            stated["label.vocabulary"] = None if self._vocabulary is None else list(self._vocabulary)
            # A dotted key cannot name a column that has a dot in its own name.
            if not any("." in name for name in columns.definitions):
                for name, definition in columns.definitions.items():
                    given = {key: value for key, value in definition.items() if not _is_resolved_later(key, value)}
                    stated |= {f"columns.{name}.{key}": value for key, value in given.items()}
                _native.check_settings(
                    path, as_pairs({key: value for key, value in stated.items() if value is not None})
                )
        return super()._load(path)

    def _eval_settings(self) -> dict[str, Any]:
        if not self._is_stated():
            return {}
        columns, names = self._all_columns({})
        weights = names["weight_column"]
        settings = {"model.weight_column": weights, "model.loss_reduction": self._model["loss_reduction"]}
        if isinstance(self._weights, FeatureColumn) and "." not in weights:
            settings[f"columns.{weights}"] = columns.definitions[weights]
        return settings

    def _label_of(self, rows: Rows) -> str | None:
        if rows.label or rows.head and rows.head[0].labels or not self._is_stated():
            return rows.label or "label"
        columns, names = self._all_columns({})
        read = {
            names["weight_column"],
            *(column.get(key) for column in columns.definitions.values() for key in ("source", "weights")),
        }
        unread = [name for name in rows.kinds() if name not in read]
        if len(unread) != 1 and "label" not in unread:
            raise ValueError(f"it is not clear which of {unread} is the label; give label=..., or (features, labels)")
        return "label" if "label" in unread else unread[0]

    def _classes(self, rows: Rows, label: str) -> Sequence[str] | None:
        """Labels of yes and no need no vocabulary. They are answered with those words, and not with 1 and 0."""
        if self._vocabulary is not None:
            return list(self._vocabulary)
        if self._model["n_classes"] not in (None, 2):
            return None
        start = self._warm_start
        start = start["ckpt_to_initialize_from"] if isinstance(start, dict) else start
        earlier = self._about() or start and describe_if_trained(start)
        if earlier:
            return earlier["classes"] if earlier["classes"] in _NO_AND_YES else None
        if not rows.files and rows.kinds().get(label, Kind("")).dtype != "string":
            return None
        words = {cell.strip() for cell in rows.first_cells(label)}
        return next((pair for pair in _NO_AND_YES if words & set(pair)), None)

    def _spec(self, rows: Rows, steps: int | None) -> dict[str, Any] | None:
        if not self._is_stated():
            return None
        columns, names = self._all_columns({} if rows.files else rows.kinds())
        for column in columns.definitions.values():
            has_no_words = column["type"] == "vocabulary" and not column.keys() & {"values", "file"}
            if has_no_words or column.get("normalize") is True:
                rows.read_ahead(ROWS_TO_LEARN_FROM)
        label: dict[str, Any] = {"source": self._label_of(rows)}
        if self._model["type"].endswith("classifier"):
            label["vocabulary"] = self._classes(rows, label["source"])
        else:
            label["normalize"] = self._normalize_label
            if self._normalize_label in (None, True):
                rows.read_ahead(ROWS_TO_SCALE_BY, steps)
        return {"label": label, "columns": columns.definitions, "model": self._model | names}


class LinearClassifier(Canned):
    def __init__(
        self,
        feature_columns: Columns = None,
        model_dir: Folder = None,
        n_classes: int | None = None,
        weight_column: str | FeatureColumn | None = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart = None,
        loss_reduction: str = "mean",
        sparse_combiner: str = "sum",
        *,
        label: str | None = None,
    ) -> None:
        super().__init__("linear_classifier", locals())


class LinearRegressor(Canned):
    def __init__(
        self,
        feature_columns: Columns = None,
        model_dir: Folder = None,
        label_dimension: int = 1,
        weight_column: str | FeatureColumn | None = None,
        optimizer: Any = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart = None,
        loss_reduction: str = "mean",
        sparse_combiner: str = "sum",
        *,
        label: str | None = None,
        normalize_label: Scale = None,
    ) -> None:
        super().__init__("linear_regressor", locals())


class DNNClassifier(Canned):
    def __init__(
        self,
        hidden_units: Sequence[int] | None = None,
        feature_columns: Columns = None,
        model_dir: Folder = None,
        n_classes: int | None = None,
        weight_column: str | FeatureColumn | None = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = None,
        activation_fn: Any = "relu",
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart = None,
        loss_reduction: str = "mean",
        batch_norm: bool = False,
        *,
        label: str | None = None,
    ) -> None:
        super().__init__("dnn_classifier", locals())


class DNNRegressor(Canned):
    def __init__(
        self,
        hidden_units: Sequence[int] | None = None,
        feature_columns: Columns = None,
        model_dir: Folder = None,
        label_dimension: int = 1,
        weight_column: str | FeatureColumn | None = None,
        optimizer: Any = None,
        activation_fn: Any = "relu",
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart = None,
        loss_reduction: str = "mean",
        batch_norm: bool = False,
        *,
        label: str | None = None,
        normalize_label: Scale = None,
    ) -> None:
        super().__init__("dnn_regressor", locals())


class DNNLinearCombinedClassifier(Canned):
    def __init__(
        self,
        model_dir: Folder = None,
        linear_feature_columns: Columns = None,
        linear_optimizer: Any = None,
        dnn_feature_columns: Columns = None,
        dnn_optimizer: Any = None,
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Any = "relu",
        dnn_dropout: float | None = None,
        n_classes: int | None = None,
        weight_column: str | FeatureColumn | None = None,
        label_vocabulary: Sequence[str] | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart = None,
        loss_reduction: str = "mean",
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
        *,
        label: str | None = None,
    ) -> None:
        super().__init__("dnn_linear_combined_classifier", locals())


class DNNLinearCombinedRegressor(Canned):
    def __init__(
        self,
        model_dir: Folder = None,
        linear_feature_columns: Columns = None,
        linear_optimizer: Any = None,
        dnn_feature_columns: Columns = None,
        dnn_optimizer: Any = None,
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Any = "relu",
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: str | FeatureColumn | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart = None,
        loss_reduction: str = "mean",
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
        *,
        label: str | None = None,
        normalize_label: Scale = None,
    ) -> None:
        super().__init__("dnn_linear_combined_regressor", locals())


class Translator(Estimator):
    """Takes a file of sources and one of their translations, or a table with `source` and `target`.

    `settings` are the keys of a translator's `model`, such as `layers` or `beam_width`.
    """

    def __init__(
        self,
        model_dir: Folder = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart = None,
        **settings: Any,
    ) -> None:
        self._model = {key: _setting(key, value) for key, value in settings.items()}
        super().__init__(None, model_dir, config, None, warm_start_from, label="target")

    def _is_stated(self) -> bool:
        return True

    def _spec(self, rows: Rows, steps: int | None) -> dict[str, Any] | None:
        if rows.label != "target":
            raise ValueError(f"a translator's label is the field 'target', not {rows.label!r}")
        if not self._model and self._about():
            return None
        rows.read_ahead(ROWS_TO_LEARN_FROM)
        return {"model": {"type": "translator", **self._model}}
