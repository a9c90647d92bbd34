"""A variable's first values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Initializer:
    setting: Any


def glorot_uniform() -> Initializer:
    return Initializer("glorot_uniform")


def constant(value: float = 0.0) -> Initializer:
    return Initializer({"constant": value})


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
