"""Feature columns, with TensorFlow's names and arguments.

`more` takes the other keys that a spec has for the column, such as `split="||"` or `normalize=True`.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arguments import whole, whole_or_none
from ._feature_types import ANY_CATEGORY, Wish
from ._graph import Tensor, call, current, dtype_name
from ._scopes import layer
from ._tables import Kind, to_json


@dataclass(frozen=True)
class FeatureColumn:
    name: str
    # As in a spec, but with the columns that it is made from in place of their names.
    settings: Mapping[str, Any]

    @property
    def key(self) -> Any:
        return self.settings.get("source")

    def __hash__(self) -> int:
        return hash(self.name)


def _column(name: str, kind: str, **settings: Any) -> FeatureColumn:
    return FeatureColumn(name, {"type": kind} | {key: value for key, value in settings.items() if value is not None})


def _category(kind: str, key: str, dtype: Any, **settings: Any) -> FeatureColumn:
    name = None if dtype is None else dtype_name(dtype)
    if name is not None and name != "string":
        if "int" not in name:
            raise ValueError(f"the dtype of the categorical column {key!r} must be string or an integer, not {name}")
        name = "int64"
    return _column(key, kind, source=key, dtype=name, **settings)


def _are_texts(words: Sequence[Any] | None) -> bool:
    return isinstance(words[0], (str, bytes)) if words else False


def _as_scaling(normalizer_fn: Callable[[float], float]) -> dict[str, float]:
    """No Python runs in a step, so the function must be one that a spec can state."""
    shift = float(normalizer_fn(0.0))
    # Over a span of 1, a mean such as 1.7e9 would cancel most of the slope's digits.
    span = 2.0**50
    slope = (float(normalizer_fn(span)) - shift) / span
    if slope <= 0 or not all(
        math.isclose(normalizer_fn(x), shift + slope * x, rel_tol=1e-5, abs_tol=1e-9) for x in (-1e6, 0.37, 1e6)
    ):
        raise ValueError("normalizer_fn must be of the form (x - mean) / std; for a logarithm, give transform='log1p'")
    return {"mean": -shift / slope, "std": 1 / slope}


def numeric_column(
    key: str,
    shape: int | Sequence[int] = (1,),
    default_value: Any = None,
    dtype: Any = None,
    normalizer_fn: Callable[[float], float] | None = None,
    **more: Any,
) -> FeatureColumn:
    """The model takes float32. `dtype` says how a `tf.Example` for its export holds the field."""
    if dtype is not None and dtype_name(dtype) == "string":
        raise ValueError(f"the dtype of the numeric column {key!r} must be a number's, not string")
    if dtype is not None and "int" in dtype_name(dtype):
        more["dtype"] = "int64"
    if normalizer_fn:
        if "normalize" in more:
            raise ValueError("give normalizer_fn or normalize, not both")
        more["normalize"] = _as_scaling(normalizer_fn)
    if np.ndim(default_value) > 1:
        default_value = np.ravel(default_value).tolist()
    return _column(key, "numeric", source=key, shape=shape, default=default_value, **more)


def bucketized_column(source_column: FeatureColumn, boundaries: Iterable[float]) -> FeatureColumn:
    settings = {**source_column.settings, "type": "bucketized", "boundaries": list(boundaries)}
    return FeatureColumn(f"{source_column.name}_bucketized", settings)


def categorical_column_with_identity(
    key: str, num_buckets: int, default_value: int | None = None, **more: Any
) -> FeatureColumn:
    return _category("identity", key, "int64", buckets=whole("num_buckets", num_buckets), default=default_value, **more)


def categorical_column_with_hash_bucket(
    key: str, hash_bucket_size: int, dtype: Any = None, **more: Any
) -> FeatureColumn:
    return _category("hash", key, dtype, buckets=whole("hash_bucket_size", hash_bucket_size), **more)


def categorical_column_with_vocabulary_list(
    key: str,
    vocabulary_list: Iterable[Any] | None = None,
    dtype: Any = None,
    default_value: int = -1,
    num_oov_buckets: int = 0,
    **more: Any,
) -> FeatureColumn:
    """With no list, the vocabulary is learned from the training rows."""
    words = None if vocabulary_list is None else list(vocabulary_list)
    if dtype is None and words and not _are_texts(words):
        dtype = "int64"
    return _category(
        "vocabulary", key, dtype, values=words, default=default_value, num_oov_buckets=num_oov_buckets, **more
    )


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: str | os.PathLike[str],
    vocabulary_size: int | None = None,
    dtype: Any = None,
    default_value: int | None = None,
    num_oov_buckets: int = 0,
    **more: Any,
) -> FeatureColumn:
    more |= {"file": os.fspath(vocabulary_file), "max_size": whole_or_none("vocabulary_size", vocabulary_size)}
    return _category("vocabulary", key, dtype, default=default_value, num_oov_buckets=num_oov_buckets, **more)


def crossed_column(
    keys: Iterable[str | FeatureColumn], hash_bucket_size: int, hash_key: int | None = None
) -> FeatureColumn:
    # In a cross, a hash column stands for its raw field.
    columns = [_category("hash", key, None, buckets=1) if isinstance(key, str) else key for key in keys]
    name = "_X_".join(sorted(column.name for column in columns))
    return _column(
        name, "crossed", keys=columns, buckets=whole("hash_bucket_size", hash_bucket_size), hash_key=hash_key
    )


def weighted_categorical_column(
    categorical_column: FeatureColumn, weight_feature_key: str, dtype: Any = None
) -> FeatureColumn:
    name = f"{categorical_column.name}_weighted_by_{weight_feature_key}"
    return _column(name, "weighted", source=categorical_column, weights=weight_feature_key)


def indicator_column(categorical_column: FeatureColumn) -> FeatureColumn:
    return _column(f"{categorical_column.name}_indicator", "indicator", source=categorical_column)


def embedding_column(
    categorical_column: FeatureColumn, dimension: int, combiner: str = "mean", trainable: bool = True
) -> FeatureColumn:
    name = f"{categorical_column.name}_embedding"
    dimension = whole("dimension", dimension)
    return _column(
        name, "embedding", source=categorical_column, dimension=dimension, combiner=combiner, trainable=trainable
    )


def shared_embeddings(
    categorical_columns: Iterable[FeatureColumn], dimension: int, combiner: str = "mean", trainable: bool = True
) -> list[FeatureColumn]:
    """The list has one column, which gives a vector for each of the sources."""
    sources = list(categorical_columns)
    name = "_".join(sorted(column.name for column in sources)) + "_shared_embedding"
    dimension = whole("dimension", dimension)
    return [
        _column(name, "shared_embedding", sources=sources, dimension=dimension, combiner=combiner, trainable=trainable)
    ]


shared_embedding_columns = shared_embeddings


class ColumnSet:
    """The `columns` of a spec. What a categorical column leaves open follows from the data's `kinds`."""

    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self._kinds = kinds
        self.definitions: dict[str, dict[str, Any]] = {}

    def add(self, column: FeatureColumn) -> str:
        if not isinstance(column, FeatureColumn):
            raise TypeError(f"{column!r} is not one of estimo.feature_column's")

        def named(value: Any) -> Any:
            return (
                [named(item) for item in value]
                if isinstance(value, list)
                else self.add(value)
                if isinstance(value, FeatureColumn)
                else value
            )

        settings = {key: named(value) for key, value in column.settings.items()}
        if settings["type"] in ("identity", "hash", "vocabulary") and (kind := self._kinds.get(settings["source"])):
            if kind.dtype == "int64" and not _are_texts(settings.get("values")):
                settings.setdefault("dtype", "int64")
            if any(size != 1 for size in kind.shape):
                settings.setdefault("split", "||")
        name = column.name
        while to_json(self.definitions.setdefault(name, settings)) != to_json(settings):
            name += "_"
        return name

    def add_all(self, columns: Iterable[FeatureColumn] | None) -> list[str]:
        return [self.add(column) for column in sorted(columns or (), key=lambda column: getattr(column, "name", ""))]


def _wish(definition: Mapping[str, Any], features: Mapping[str, Tensor]) -> tuple[str, Wish] | None:
    """The feature that a column reads itself, if any, and how."""
    if definition["type"] == "weighted":
        return definition["weights"], Wish("float32")
    if definition["type"] not in ("numeric", "bucketized", "identity", "hash", "vocabulary"):
        return None
    key = definition["source"]
    has_one_cell = key in features.keys() and len(features[key].shape) == 1
    if "date_part" in definition or "split" in definition and has_one_cell:
        return key, Wish("string")
    if definition["type"] in ("numeric", "bucketized"):
        return key, Wish("float32", int(np.prod(definition.get("shape", 1))))
    return key, Wish(definition.get("dtype", "string" if _are_texts(definition.get("values")) else ANY_CATEGORY))


def _state_types(features: Mapping[str, Tensor], feature_columns: Sequence[FeatureColumn]) -> None:
    """Columns decide the types of those features that are still as the model's function got them."""
    trace = current()
    stated = ColumnSet({})
    stated.add_all(feature_columns)
    names = {key: trace.feature_names.get(tensor.handle) for key, tensor in features.items()}
    wishes = filter(None, (_wish(definition, features) for definition in stated.definitions.values()))
    if trace.feature_types:
        trace.feature_types.ask_for((name, wish) for key, wish in wishes if (name := names.get(key)))


def _layer(
    features: Mapping[str, Tensor], feature_columns: Iterable[FeatureColumn], name: str, units: int | None
) -> Tensor:
    feature_columns = list(feature_columns)
    _state_types(features, feature_columns)
    columns = ColumnSet({key: Kind(tensor.dtype) for key, tensor in features.items()})
    used = columns.add_all(feature_columns)
    return call("columns", [name, to_json(columns.definitions), used, list(features), units], *features.values())


def input_layer(
    features: Mapping[str, Tensor], feature_columns: Iterable[FeatureColumn], name: str | None = None
) -> Tensor:
    """The columns' numbers side by side, in TensorFlow's order."""
    with layer(name, "input_layer") as path:
        return _layer(features, feature_columns, path, None)


def linear_model(
    features: Mapping[str, Tensor], feature_columns: Iterable[FeatureColumn], units: int = 1, name: str | None = None
) -> Tensor:
    # TensorFlow has `sparse_combiner` in the place of `name`.
    if name in ("mean", "sqrtn"):
        raise ValueError(f"linear_model sums a feature's weights, and takes no sparse_combiner such as {name!r}")
    with layer(name, "linear_model") as path:
        return _layer(features, feature_columns, path, whole("units", units))


def make_parse_example_spec(feature_columns: Iterable[FeatureColumn]) -> list[FeatureColumn]:
    """For `export.build_parsing_serving_input_receiver_fn`."""
    return list(feature_columns)
