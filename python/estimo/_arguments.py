"""Checking the arguments of calls, and passing them to a user's functions."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def whole(name: str, value: Any, least: int = 1) -> int:
    """A count may be a float such as `1e4`, but may have no fraction."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}; round it, or divide with //")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)  # type: ignore[call-overload]


def whole_or_none(name: str, value: Any, least: int = 1) -> int | None:
    return None if value is None else whole(name, value, least)


def names_in(given: str | Iterable[str] | None) -> list[str]:
    """A lone name is not a list of letters."""
    if given is None:
        return []
    return [given] if isinstance(given, str) else list(given)


def refuse_hooks(hooks: Any) -> None:
    if hooks:
        raise ValueError("the only hooks are those of early stopping, which go in the TrainSpec of train_and_evaluate")


def open_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those with a name of their own that `functools.partial` has not filled."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        # Some built-in functions do not tell.
        return []
    filled = function.keywords if isinstance(function, functools.partial) else {}
    starred = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [one for one in parameters if one.name not in filled and one.kind not in starred]


def call_with(function: Callable[..., Any], offered: Mapping[str, Any], role: str) -> Any:
    """Passes those of the offered arguments that a function names. `role` is what messages call the function."""
    positional = []
    keywords = {}
    for parameter in open_parameters(function):
        if parameter.name not in offered:
            if parameter.default is parameter.empty:
                raise TypeError(
                    f"the {role} has the argument {parameter.name!r}, but can be given only {list(offered)}"
                )
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(offered[parameter.name])
        else:
            keywords[parameter.name] = offered[parameter.name]
    return function(*positional, **keywords)


def call_model_fn(model_fn: Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    """Arguments bind by name. The first two may have other names, and are then the features and the labels."""
    names = [parameter.name for parameter in open_parameters(model_fn)]
    if not names:
        # A wrapper that takes `*args` and hides the function's own arguments.
        return model_fn(offered["features"])
    aliases = {
        name: offered[usual]
        for name, usual in zip(names, ("features", "labels"))
        if name not in offered and usual not in names
    }
    return call_with(model_fn, {**offered, **aliases}, "model_fn")
