"""From data frames, arrays and lists to tables."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._columns import column_of
from ._native import Table
from ._values import LISTS as LISTS


@dataclass(frozen=True)
class Kind:
    """A field's type, and the shape of one row's value. `None` is any size."""

    dtype: str
    shape: tuple[int | None, ...] = ()


@dataclass
class Batch:
    table: Table
    kinds: dict[str, Kind]
    # The fields that came as labels: one, several by name, or none.
    labels: str | list[str] | None = None


def to_json(value: Any) -> str:
    def plain(other: Any) -> Any:
        return (
            os.fspath(other)
            if isinstance(other, os.PathLike)
            else other.decode()
            if isinstance(other, bytes)
            else other.tolist()
        )

    return json.dumps(value, default=plain, ensure_ascii=False)


def is_table(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns") or hasattr(data, "__arrow_c_stream__")


def _of_columns(given: Mapping[Any, Any]) -> Batch:
    columns = {str(name): column_of(str(name), values) for name, values in given.items()}
    lengths = {name: len(values) for name, values in given.items()}
    if len(set(lengths.values())) != 1:
        raise ValueError(f"the features must all have the same count of rows, but have {lengths}")
    table = Table.of_columns(
        [(name, one.values.storage, one.values.data, one.lengths) for name, one in columns.items()]
    )
    return Batch(table, {name: Kind(one.values.dtype, one.shape) for name, one in columns.items()})


def _by_arrow(data: Any) -> Batch | None:
    """None for an old pandas, one without pyarrow, or a column that Arrow has no type for."""
    for dtype in getattr(data, "dtypes", ()):
        # Arrow would hold a period as its ordinal, and drop the zone of categorical times.
        if str(dtype).startswith("period[") or getattr(getattr(dtype, "categories", None), "tz", None):
            return None
    try:
        table = Table.of_stream(data.__arrow_c_stream__())
    except (AttributeError, ImportError, NotImplementedError, OverflowError, TypeError, ValueError):
        return None
    shapes: dict[int, tuple[int | None, ...]] = {0: (), -1: (None,)}
    return Batch(table, {name: Kind(dtype, shapes.get(width, (width,))) for name, (dtype, width) in table.kinds()})


def _of_table(data: Any) -> Batch:
    if isinstance(data, Mapping):
        return _of_columns(data)
    batch = _by_arrow(data) or _of_columns({name: data[name] for name in data.columns})
    if not hasattr(getattr(data, "index", None), "get_level_values"):
        return batch
    # A pandas index is no feature and no label. One that has a name can be read by it, as in the frame's files.
    table = batch.table
    for name in data.index.names:
        if name is not None and str(name) not in batch.kinds:
            table = table.beside(_of_columns({name: data.index.get_level_values(name)}).table)
    names = set(map(str, data.columns))
    return Batch(table, {name: kind for name, kind in batch.kinds.items() if name in names})


def batch_of(data: Any, label: str | None) -> Batch:
    """From features, or from `(features, labels)`, whose labels get the name `label`."""
    features, labels = data if isinstance(data, (tuple, list)) and len(data) == 2 else (data, None)
    if not is_table(features):
        raise TypeError(
            f"a batch must be a dict of features, a table or (features, labels), not {type(features).__name__}. "
            "For a reader of tuples, give feed_order=[...]"
        )
    batch = _of_table(features)
    if labels is not None:
        batch.labels = [str(name) for name in labels] if isinstance(labels, Mapping) else label or "label"
        more = _of_columns(labels if isinstance(labels, Mapping) else {batch.labels: labels})
        batch.table, batch.kinds = batch.table.beside(more.table), batch.kinds | more.kinds
    return batch
