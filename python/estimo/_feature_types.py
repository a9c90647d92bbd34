"""The types of a custom model's features. The first rows suggest them, and feature columns have the last word."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ._tables import Kind

# What a categorical column with no `dtype` asks for.
ANY_CATEGORY = "category"


class Retyped(BaseException):
    """Ends a trace whose features have turned out to need other types. A model_fn's own `except` must let it pass."""


@dataclass(frozen=True)
class Wish:
    """How a column reads a feature."""

    dtype: str
    # Of a numeric column: its count of values in a row.
    width: int | None = None


class FeatureTypes:
    def __init__(self, found: Mapping[str, Kind], *, are_spelled: bool) -> None:
        """`are_spelled` is for files, in which digits may be words."""
        self.found = dict(found)
        self._are_spelled = are_spelled
        self._wishes: defaultdict[str, list[Wish]] = defaultdict(list)
        self._listens = True

    def _dtype(self, name: str) -> str:
        found = self.found[name].dtype
        wishes = {wish.dtype for wish in self._wishes[name]}
        if "string" in wishes:
            return "string"
        if "int64" in wishes:
            return "int64"
        if ANY_CATEGORY in wishes:
            # One gap makes floats of a frame's ids.
            are_words = found == "string" or found == "int64" and self._are_spelled and "float32" not in wishes
            return "string" if are_words else "int64"
        return "float32" if wishes else found

    def _shape(self, name: str) -> tuple[int | None, ...]:
        """Lists in a file, or with gaps among them, do not show that their length is fixed."""
        found = self.found[name].shape
        width = next((wish.width for wish in self._wishes[name] if wish.width), None)
        if width and (found == (None,) or found == () and width > 1):
            return (width,)
        return found

    def kinds(self) -> dict[str, Kind]:
        return {name: Kind(self._dtype(name), self._shape(name)) for name in self.found}

    def ask_for(self, wishes: Iterable[tuple[str, Wish]]) -> None:
        """Each is for the feature that it names."""
        if not self._listens:
            return
        before = self.kinds()
        for name, wish in wishes:
            if wish not in self._wishes[name]:
                self._wishes[name].append(wish)
        if self.kinds() != before:
            raise Retyped

    def keep_as_found(self) -> None:
        self._listens = False
