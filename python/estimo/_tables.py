"""From data frames, arrays and lists to tables."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._native import Table

LISTS = (list, tuple, np.ndarray)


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


def _flat(values: np.ndarray) -> tuple[str, Any]:
    if values.dtype.kind == "O":
        present = [value for value in values.tolist() if value is not None]
        if present and all(isinstance(value, (int, float, np.number, np.bool_)) for value in present):
            if len(present) < len(values) and all(isinstance(value, (int, np.integer)) for value in present):
                return "int64", values.tolist()
            values = np.array([np.nan if value is None else value for value in values.tolist()])
    if values.dtype.kind in "iub":
        return "int64", values.astype(np.int64, copy=False).tobytes()
    if values.dtype.kind == "f":
        return "float32", values.astype(np.float32, copy=False).tobytes()
    return "string", (values.astype(str) if values.dtype.kind == "M" else values).tolist()


def _array(values: Any) -> np.ndarray:
    """Lists of text go as objects, since NumPy would spell a NaN among them."""
    first = values
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    return np.asarray(values, dtype=object if first is None or isinstance(first, (str, bytes)) else None)


def _column(name: str, values: Any) -> tuple[tuple[str, str, Any, list[int] | None], Kind]:
    if isinstance(values, (str, bytes)) or not hasattr(values, "__len__"):
        raise ValueError(f"the feature {name!r} must have a value for each row, but is {values!r}; put it in a list")
    if not isinstance(values, (list, tuple)):
        values = np.asarray(values)
    first = next((value for value in values if value is not None), None)
    is_nested = isinstance(first, LISTS) and getattr(values, "ndim", 1) == 1
    if is_nested:
        values = [row if isinstance(row, LISTS) else [] if row is None or row != row else [row] for row in values]
    if is_nested and len({len(row) for row in values}) > 1:
        steps = _array([step for row in values for step in row])
        dtype, data = _flat(steps.ravel())
        unit = int(np.prod(steps.shape[1:]))
        return (name, dtype, data, [unit * len(row) for row in values]), Kind(dtype, (None, *steps.shape[1:]))
    array = _array(list(values) if is_nested else values)
    dtype, data = _flat(array.ravel())
    width = int(np.prod(array.shape[1:]))
    return (name, dtype, data, None if width == 1 else [width] * len(array)), Kind(dtype, array.shape[1:])


def _of_columns(columns: Mapping[Any, Any]) -> Batch:
    made = {str(name): _column(str(name), values) for name, values in columns.items()}
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) != 1:
        raise ValueError(f"the features must all have the same count of rows, but have {lengths}")
    return Batch(
        Table.of_columns([column for column, _ in made.values()]), {name: kind for name, (_, kind) in made.items()}
    )


def _of_table(data: Any) -> Batch:
    if isinstance(data, Mapping):
        return _of_columns(data)
    try:
        table = Table.of_stream(data.__arrow_c_stream__())
    except (AttributeError, ImportError, TypeError, ValueError):
        # An old pandas, one without pyarrow, or a column that Arrow has no type for.
        return _of_columns({name: data[name] for name in data.columns})
    shapes: dict[int, tuple[int | None, ...]] = {0: (), -1: (None,)}
    return Batch(table, {name: Kind(dtype, shapes.get(width, (width,))) for name, (dtype, width) in table.kinds()})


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
