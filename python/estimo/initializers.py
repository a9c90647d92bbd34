"""A variable's first values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Initializer:
    setting: Any


def glorot_uniform() -> Initializer:
    return Initializer("glorot_uniform")


def constant(value: Any = 0.0) -> Initializer:
    """One number throughout, or all the values, row by row."""
    return Initializer({"values": np.ravel(value)} if np.ndim(value) else {"constant": value})


def zeros() -> Initializer:
    return constant(0.0)


def ones() -> Initializer:
    return constant(1.0)


def random_uniform(minval: float = -0.05, maxval: float = 0.05) -> Initializer:
    return Initializer({"uniform": [minval, maxval]})


def random_normal(mean: float = 0.0, stddev: float = 0.05) -> Initializer:
    return Initializer({"normal": [mean, stddev]})


def truncated_normal(mean: float = 0.0, stddev: float = 0.05) -> Initializer:
    return Initializer({"truncated_normal": [mean, stddev]})
