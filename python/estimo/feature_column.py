"""Feature columns, with TensorFlow's names and arguments.

`more` takes the other keys that a spec has for the column, such as `split="||"` or `normalize=True`.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._graph import Tensor, call, dtype_name, layer_name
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
    name = dtype and ("string" if dtype_name(dtype) == "string" else "int64")
    return _column(key, kind, source=key, dtype=name, **settings)


def _as_scaling(normalizer_fn: Callable[[float], float]) -> dict[str, float]:
    """No Python runs in a step, so the function must be one that a spec can state."""
    shift, slope = float(normalizer_fn(0.0)), float(normalizer_fn(1.0)) - float(normalizer_fn(0.0))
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
    more |= {"normalize": _as_scaling(normalizer_fn)} if normalizer_fn else {}
    return _column(key, "numeric", source=key, shape=shape, default=default_value, **more)


def bucketized_column(source_column: FeatureColumn, boundaries: Iterable[float]) -> FeatureColumn:
    settings = {**source_column.settings, "type": "bucketized", "boundaries": list(boundaries)}
    return FeatureColumn(f"{source_column.name}_bucketized", settings)


def categorical_column_with_identity(
    key: str, num_buckets: int, default_value: int | None = None, **more: Any
) -> FeatureColumn:
    return _category("identity", key, "int64", buckets=num_buckets, default=default_value, **more)


def categorical_column_with_hash_bucket(
    key: str, hash_bucket_size: int, dtype: Any = None, **more: Any
) -> FeatureColumn:
    return _category("hash", key, dtype, buckets=hash_bucket_size, **more)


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
    dtype = dtype or words and ("string" if isinstance(words[0], (str, bytes)) else "int64") or None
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
    more |= {"file": os.fspath(vocabulary_file), "max_size": vocabulary_size}
    return _category("vocabulary", key, dtype, default=default_value, num_oov_buckets=num_oov_buckets, **more)


def crossed_column(
    keys: Iterable[str | FeatureColumn], hash_bucket_size: int, hash_key: int | None = None
) -> FeatureColumn:
    # In a cross, a hash column stands for its raw field.
    columns = [_category("hash", key, None, buckets=1) if isinstance(key, str) else key for key in keys]
    name = "_X_".join(sorted(column.name for column in columns))
    return _column(name, "crossed", keys=columns, buckets=hash_bucket_size, hash_key=hash_key)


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
    return _column(
        name, "embedding", source=categorical_column, dimension=dimension, combiner=combiner, trainable=trainable
    )


def shared_embeddings(
    categorical_columns: Iterable[FeatureColumn], dimension: int, combiner: str = "mean", trainable: bool = True
) -> list[FeatureColumn]:
    """The list has one column, which gives a vector for each of the sources."""
    sources = list(categorical_columns)
    name = "_".join(sorted(column.name for column in sources)) + "_shared_embedding"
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
            settings.setdefault("dtype", "int64" if kind.dtype == "int64" else "string")
            if any(size != 1 for size in kind.shape):
                settings.setdefault("split", "||")
        name = column.name
        while to_json(self.definitions.setdefault(name, settings)) != to_json(settings):
            name += "_"
        return name

    def add_all(self, columns: Iterable[FeatureColumn] | None) -> list[str]:
        return [self.add(column) for column in sorted(columns or (), key=lambda column: getattr(column, "name", ""))]


def _layer(
    features: Mapping[str, Tensor], feature_columns: Iterable[FeatureColumn], name: str, units: int | None
) -> Tensor:
    columns = ColumnSet({key: Kind(tensor.dtype) for key, tensor in features.items()})
    used = columns.add_all(feature_columns)
    return call("columns", [name, to_json(columns.definitions), used, list(features), units], *features.values())


def input_layer(
    features: Mapping[str, Tensor], feature_columns: Iterable[FeatureColumn], name: str | None = None
) -> Tensor:
    """The columns' numbers side by side, in TensorFlow's order."""
    return _layer(features, feature_columns, layer_name(name, "input_layer"), None)


def linear_model(
    features: Mapping[str, Tensor], feature_columns: Iterable[FeatureColumn], units: int = 1, name: str | None = None
) -> Tensor:
    return _layer(features, feature_columns, layer_name(name, "linear_model"), units)


def make_parse_example_spec(feature_columns: Iterable[FeatureColumn]) -> list[FeatureColumn]:
    """For `export.build_parsing_serving_input_receiver_fn`."""
    return list(feature_columns)
