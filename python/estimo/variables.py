"""A custom model's variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import initializers
from ._arguments import whole
from ._graph import Tensor, call, current, dtype_name
from ._scopes import sharing


def declare(name: str, shape: Sequence[int | None] | None, initializer: Any, trainable: bool = True) -> Tensor:
    """By its whole name. A name that the graph has already gives that variable."""
    if initializer is None:
        initializer = initializers.glorot_uniform
    elif isinstance(initializer, str):
        initializer = getattr(initializers, initializer)
    if callable(initializer):
        initializer = initializer()
    is_rule = isinstance(initializer, initializers.Initializer)
    if shape is None:
        shape = dict(current().graph.variables()).get(name) if is_rule else np.shape(initializer)
    if shape is None or None in shape:
        raise ValueError(
            f"the variable {name!r} needs a shape of fixed sizes, not {shape}; "
            "a feature of one value a row needs ops.reshape(x, [-1, 1])"
        )
    sizes = [whole(f"each size of the variable {name!r}", size) for size in shape]
    if is_rule:
        setting = initializer.setting
    else:
        setting = {"values": np.broadcast_to(np.asarray(initializer, np.float32), sizes).ravel()}
    return call("variable", {"name": name, "shape": sizes, "initializer": setting, "trainable": bool(trainable)})


def get_variable(
    name: str,
    shape: int | Sequence[int] | None = None,
    dtype: Any = "float32",
    initializer: Any = None,
    trainable: bool | None = True,
) -> Tensor:
    """`initializer` is one of `estimo.initializers`, its name, or the values themselves."""
    if dtype is not None and dtype_name(dtype) != "float32":
        raise ValueError(f"the dtype of a variable must be float32, not {dtype_name(dtype)}")
    scope = current().scope
    sizes: Any = [shape] if np.ndim(shape) == 0 and shape is not None else shape  # type: ignore[arg-type]
    with sharing(scope.reuse):
        # As in TensorFlow, `None` is the default.
        return declare(scope.path(name), sizes, initializer, trainable is None or trainable)
