"""What an export takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Union

from . import _native, ops
from ._graph import Tensor, as_tensor, call, current, tracing
from ._tables import Kind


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


class ServingInput:
    """What an export takes: an exporter's `settings` and, from a function, a `receiver` that makes some `features`."""

    def __init__(self, given: ServingInputFn, keys: Sequence[str]) -> None:
        self.settings: dict[str, Any] = {"keys": list(keys)} if keys else {}
        self.receiver: _native.Traced | None = None
        self.features: dict[str, Kind] | None = None
        if callable(given):
            # The placeholders' names are known only once the function has run.
            self._trace(given, keys, self._trace(given, keys, {}))
        elif given:
            self.settings["serving_input"] = given

    def _trace(
        self, function: Callable[[], ServingInputReceiver], keys: Sequence[str], names: dict[int, str]
    ) -> dict[int, str]:
        """Takes and returns the names of the placeholders, by their numbers."""
        with tracing("infer") as graph:
            current().placeholder_names = names
            receiver = function()
            if not isinstance(receiver, ServingInputReceiver) or not receiver.features:
                raise TypeError("a serving_input_fn must return a ServingInputReceiver with features")
            given = receiver.receiver_tensors
            inputs = dict(given) if isinstance(given, Mapping) else {"input": given}
            numbers = {id(tensor): number for number, tensor in enumerate(current().placeholders)}
            if any(id(tensor) not in numbers for tensor in inputs.values()):
                raise ValueError("each of receiver_tensors must be a placeholder")

            features = {name: as_tensor(value) for name, value in receiver.features.items()}
            self.features = {name: Kind(tensor.dtype, tuple(tensor.shape[1:])) for name, tensor in features.items()}
            for key in keys:
                if key not in features:
                    features[key] = inputs[key] if key in inputs else call("input", [key, ops.string, [None]])
            self.receiver = _native.Traced()
            self.receiver.add(graph, None, None, [(name, tensor.handle) for name, tensor in features.items()], [])
            return {numbers[id(tensor)]: name for name, tensor in inputs.items()}
