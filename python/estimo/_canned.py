"""The canned estimators, with Estimator's arguments, and the translator."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, Optional, Union

from ._config import RunConfig, WarmStartSettings
from ._estimator import Estimator
from ._inputs import Rows
from .feature_column import ColumnSet, FeatureColumn
from .optimizers import Optimizer

Columns = Optional[Iterable[FeatureColumn]]
Folder = Union[str, "os.PathLike[str]", None]
WarmStart = Union[Folder, WarmStartSettings]

# Of a stream, to learn vocabularies and means from.
ROWS_TO_LEARN_FROM = 100_000


def _setting(key: str, value: Any) -> Any:
    if key.endswith("optimizer"):
        value = value() if callable(value) else value
        return value.settings if isinstance(value, Optimizer) else value
    if key == "loss_reduction":
        return {"weighted_sum": "sum", "weighted_sum_over_batch_size": "mean"}.get(value, value)
    return value.key if isinstance(value, FeatureColumn) else getattr(value, "__name__", value)


class Canned(Estimator):
    """`label` names the label among the fields of a file or a table."""

    def __init__(self, kind: str, arguments: dict[str, Any]) -> None:
        given = {key: value for key, value in arguments.items() if key not in ("self", "__class__")}
        own = {key: given.pop(key) for key in ("model_dir", "config", "warm_start_from", "label")}
        self._vocabulary = given.pop("label_vocabulary", None)
        self._columns = {key: list(given.pop(key) or ()) for key in list(given) if key.endswith("feature_columns")}
        self._model = {"type": kind} | {key: _setting(key, value) for key, value in given.items()}
        super().__init__(**own)

    def _is_stated(self) -> bool:
        return any(self._columns.values())

    def _label_of(self, rows: Rows) -> str | None:
        if rows.label or rows.head and rows.head[0].labels or not self._is_stated():
            return rows.label or "label"
        columns, kinds = ColumnSet({}), rows.kinds()
        columns.add_all(column for some in self._columns.values() for column in some)
        read = {
            self._model["weight_column"],
            *(column.get(key) for column in columns.definitions.values() for key in ("source", "weights")),
        }
        unread = [name for name in kinds if name not in read]
        if len(unread) != 1 and "label" not in unread:
            raise ValueError(f"it is not clear which of {unread} is the label; give label=..., or (features, labels)")
        return "label" if "label" in unread else unread[0]

    def _spec(self, rows: Rows) -> dict[str, Any] | None:
        if not self._is_stated():
            return None
        columns = ColumnSet({} if rows.files else rows.kinds())
        model = self._model | {key: columns.add_all(some) for key, some in self._columns.items()}
        for column in columns.definitions.values():
            if (
                column.get("normalize") is True
                or column["type"] == "vocabulary"
                and not column.keys() & {"values", "file"}
            ):
                rows.read_ahead(ROWS_TO_LEARN_FROM)
                break
        label = {"source": self._label_of(rows), "vocabulary": self._vocabulary}
        return {"label": label, "columns": columns.definitions, "model": model}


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
        activation_fn: Any = None,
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
        activation_fn: Any = None,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart = None,
        loss_reduction: str = "mean",
        batch_norm: bool = False,
        *,
        label: str | None = None,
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
        dnn_activation_fn: Any = None,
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
        dnn_activation_fn: Any = None,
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

    def _spec(self, rows: Rows) -> dict[str, Any] | None:
        if not self._model and self._about():
            return None
        rows.read_ahead(ROWS_TO_LEARN_FROM)
        return {"model": {"type": "translator", **self._model}}
