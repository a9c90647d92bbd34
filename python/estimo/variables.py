"""A custom model's variables."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import initializers
from ._graph import Tensor, call, current, dtype_name


@contextlib.contextmanager
def variable_scope(name: str, reuse: Any = None) -> Iterator[None]:
    """Puts `name/` before the names of variables. One name always gives one variable, whatever `reuse` is."""
    trace = current()
    outer, trace.scope = trace.scope, f"{trace.scope}{name}/"
    try:
        yield
    finally:
        trace.scope = outer


def declare(name: str, shape: Sequence[int | None] | None, initializer: Any, trainable: bool = True) -> Tensor:
    """By its whole name."""
    known = current().variables
    if shape is None and initializer is None and name in known:
        return known[name]
    initializer = (
        initializer or "glorot_uniform" if not isinstance(initializer, (np.ndarray, float, int)) else initializer
    )
    initializer = getattr(initializers, initializer) if isinstance(initializer, str) else initializer
    initializer = initializer() if callable(initializer) else initializer
    if not isinstance(initializer, initializers.Initializer):
        values = np.asarray(initializer, np.float32)
        shape = values.shape if shape is None else shape
        initializer = initializers.Initializer(
            {"values": np.broadcast_to(values, [size or 0 for size in shape]).ravel()}
        )
    if shape is None or None in shape:
        raise ValueError(
            f"the variable {name!r} needs a shape of fixed sizes, not {shape}; "
            "a feature of one value a row needs ops.reshape(x, [-1, 1])"
        )
    known[name] = call(
        "variable", {"name": name, "shape": list(shape), "initializer": initializer.setting, "trainable": trainable}
    )
    return known[name]


def get_variable(
    name: str,
    shape: int | Sequence[int] | None = None,
    dtype: Any = "float32",
    initializer: Any = None,
    trainable: bool = True,
) -> Tensor:
    """`initializer` is one of `estimo.initializers`, its name, or the values themselves."""
    if dtype_name(dtype) != "float32":
        raise ValueError("a variable holds float32")
    return declare(current().scope + name, [shape] if isinstance(shape, int) else shape, initializer, trainable)
