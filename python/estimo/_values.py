"""What one of Python's, NumPy's or pandas' values stands for."""

from __future__ import annotations

import base64
import datetime
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

LISTS = (list, tuple, np.ndarray)

# Their text would be no whole date, or have an hour with no minutes.
_FINER_UNITS = {"Y": "D", "M": "D", "W": "D", "h": "m"}


def is_missing(value: Any) -> bool:
    # By name, since pandas may not be installed.
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, (float, np.floating, np.datetime64, np.timedelta64, Decimal)) and bool(value != value)


def date_texts(dates: np.ndarray) -> np.ndarray:
    """An array of objects: the text of each `datetime64`, or None."""
    unit, _ = np.datetime_data(dates.dtype)
    if unit in _FINER_UNITS:
        dates = dates.astype(f"datetime64[{_FINER_UNITS[unit]}]")
    texts = dates.astype(str).astype(object)
    texts[np.isnat(dates)] = None
    return texts


def unmasked(values: np.ndarray) -> np.ndarray:
    """With a mark of a missing value in each place that is masked."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return np.asarray(values)
    filled = np.array(values, dtype=values.dtype if values.dtype.kind in "fM" else object)
    filled[np.ma.getmaskarray(values)] = None
    return filled


def scalar(value: Any) -> Any:
    """None if it is missing, and else one of Python's own values where there is one that means the same."""
    if hasattr(value, "as_py"):
        value = value.as_py()
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64):
        return date_texts(np.array([value]))[0]
    if isinstance(value, np.float32):
        # Widened, 0.1 would be the word 0.10000000149011612.
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def as_json(value: Any) -> Any:
    """An instance, or a part of one, as `json.dumps` takes it."""
    if isinstance(value, Mapping):
        return {name: as_json(member) for name, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_json(item) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind == "M":
        return date_texts(unmasked(value)).tolist()
    value = scalar(value)
    if hasattr(value, "tolist"):
        return as_json(value.tolist())
    if isinstance(value, bytes):
        return {"b64": base64.b64encode(value).decode()}
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    return str(value) if isinstance(value, (datetime.date, datetime.time, uuid.UUID)) else value
