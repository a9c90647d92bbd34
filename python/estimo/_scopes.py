"""The names of layers and variables, and when they are shared."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from ._graph import VariableScope, current

# As `reuse`: shares the variables that exist, and makes the others.
AUTO_REUSE = "auto"


def get_variable_scope() -> VariableScope:
    return current().scope


def _checked(reuse: Any) -> Any:
    if reuse not in (None, False, True, AUTO_REUSE):
        raise ValueError(f"reuse must be True, False, None or estimo.AUTO_REUSE, not {reuse!r}")
    return reuse


@contextlib.contextmanager
def variable_scope(name: str | VariableScope, reuse: Any = None) -> Iterator[VariableScope]:
    """Puts `name/` before the names of variables. With `reuse`, its layers are those that it had before."""
    trace = current()
    outer = trace.scope
    recent = set(trace.recent_layers)
    if isinstance(name, VariableScope):
        inner = VariableScope(name.name, _checked(reuse) or name.reuse)
    elif isinstance(name, str):
        inner = VariableScope(outer.path(name), _checked(reuse) or outer.reuse)
        recent = {layer for layer in recent if not layer.startswith(inner.path(""))}
    else:
        raise TypeError(f"a variable scope needs a name or an earlier scope, not {name!r}")
    trace.scope = inner
    try:
        yield inner
    finally:
        trace.scope = outer
        # As in TensorFlow, the next visit numbers its layers from the start.
        trace.recent_layers = recent


@contextlib.contextmanager
def sharing(reuse: Any) -> Iterator[None]:
    """Under `reuse=True`, refuses a new variable: it was meant to be an earlier one."""
    graph = current().graph
    if not reuse or reuse == AUTO_REUSE:
        yield
        return
    count = len(graph.variables())
    yield
    made = graph.variables()[count:]
    if made:
        raise ValueError(
            f"reuse is True, but there is no variable {made[0][0]!r} yet; "
            "give it the name of the earlier one, or set reuse=estimo.AUTO_REUSE"
        )


@contextlib.contextmanager
def layer(name: str | None, kind: str, reuse: Any = None) -> Iterator[str]:
    """Gives a layer's whole name. Unnamed layers are numbered in the order in which they are made."""
    trace = current()
    if name is not None:
        path = trace.scope.path(name)
    elif _checked(reuse):
        path = trace.scope.path(kind)
    else:
        taken = trace.recent_layers if trace.scope.reuse else trace.layers
        numbered = (trace.scope.path(f"{kind}_{count}" if count else kind) for count in itertools.count())
        path = next(candidate for candidate in numbered if candidate not in taken)
    trace.layers.add(path)
    trace.recent_layers.add(path)
    with sharing(_checked(reuse) or trace.scope.reuse):
        yield path
