"""The types of a custom model's features. The first rows suggest them, and feature columns have the last word."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ._tables import Kind

# What a categorical column with no `dtype` asks for.
ANY_CATEGORY = "category"


class Retyped(BaseException):
    """Ends a trace whose features have turned out to need other types. A model_fn's own `except` must let it pass."""


class FeatureTypes:
    def __init__(self, found: Mapping[str, Kind], *, are_spelled: bool) -> None:
        """`are_spelled` is for files, in which digits may be words."""
        self.found = dict(found)
        self._are_spelled = are_spelled
        self._wishes: defaultdict[str, set[str]] = defaultdict(set)
        self._listens = True

    def _dtype(self, name: str) -> str:
        found = self.found[name].dtype
        wishes = self._wishes[name]
        if "string" in wishes:
            return "string"
        if "int64" in wishes:
            return "int64"
        if ANY_CATEGORY in wishes:
            # One gap makes floats of a frame's ids.
            are_words = found == "string" or found == "int64" and self._are_spelled and "float32" not in wishes
            return "string" if are_words else "int64"
        return "float32" if wishes else found

    def kinds(self) -> dict[str, Kind]:
        return {name: replace(kind, dtype=self._dtype(name)) for name, kind in self.found.items()}

    def ask_for(self, wishes: list[tuple[str, str]]) -> None:
        """Takes features' names, each with the type that a column reads it as."""
        before = self.kinds()
        for name, dtype in wishes if self._listens else ():
            self._wishes[name].add(dtype)
        if self.kinds() != before:
            raise Retyped

    def keep_as_found(self) -> None:
        self._wishes.clear()
        self._listens = False
