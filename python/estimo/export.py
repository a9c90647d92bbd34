"""What an export takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Union

from . import _native
from ._graph import Tensor, as_tensor, current, tracing


@dataclass
class ServingInputReceiver:
    """`features` are what the model gets, made from the placeholders in `receiver_tensors`."""

    features: Mapping[str, Tensor]
    receiver_tensors: Mapping[str, Tensor] | Tensor


# Or, for a canned model, `tensors`, `csv` or `example`.
ServingInputFn = Union[Callable[[], ServingInputReceiver], str, None]


def build_parsing_serving_input_receiver_fn(feature_spec: Any = None) -> str:
    """A canned model's export then takes serialized `tf.Example`s with the features of its columns."""
    return "example"


def _trace(
    function: Callable[[], ServingInputReceiver], names: dict[int, str]
) -> tuple[_native.Traced, dict[int, str]]:
    with tracing("infer") as graph:
        current().placeholder_names = names
        receiver, traced = function(), _native.Traced()
        if not isinstance(receiver, ServingInputReceiver) or not receiver.features:
            raise TypeError("a serving_input_fn must return a ServingInputReceiver with features")
        given = receiver.receiver_tensors
        keys = {id(tensor): key for key, tensor in (given if isinstance(given, Mapping) else {"input": given}).items()}
        if not keys.keys() <= set(map(id, current().placeholders)):
            raise ValueError("each of receiver_tensors must be a placeholder")
        traced.add(
            graph, None, None, [(name, as_tensor(value).handle) for name, value in receiver.features.items()], []
        )
        return traced, {at: keys[id(tensor)] for at, tensor in enumerate(current().placeholders) if id(tensor) in keys}


def serving_input(given: ServingInputFn) -> tuple[dict[str, Any], _native.Traced | None]:
    """An exporter's settings, and its receiver."""
    if not callable(given):
        return ({"serving_input": given} if given else {}), None
    # The placeholders' keys are known only once the function has run.
    return {}, _trace(given, _trace(given, {})[1])[0]
