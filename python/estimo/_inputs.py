"""Whatever a user gives as input, as files, a table or a stream."""

from __future__ import annotations

import itertools
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from . import _native
from ._arguments import call_with, names_in, whole_or_none
from ._progress import Progress, warn
from ._tables import LISTS, Batch, Kind, batch_of, is_table, to_json

SECONDS_BEFORE_WARNING = 2.0
ONE_SHOT = (
    "the input is a one-shot iterator, which cannot give a second epoch; "
    "give a function that returns a new one, or a list"
)


@dataclass(frozen=True)
class Input:
    """Rows, with how to take them. Every method that takes an input also takes these keywords."""

    data: Any
    label: str | None = None
    batch_size: int | None = None
    num_epochs: int | None = None
    shuffle: bool = True
    # The fields of a reader's tuples.
    feed_order: Sequence[str] | None = None
    # The keys of a spec's `input` section, such as `names`.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Sizes that differ from row to row, or from batch to batch, although the first rows do not show it.
    sequences: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("batch_size", "num_epochs"):
            object.__setattr__(self, name, whole_or_none(name, getattr(self, name)))
        if self.feed_order is not None:
            object.__setattr__(self, "feed_order", names_in(self.feed_order))
        object.__setattr__(self, "sequences", tuple(names_in(self.sequences)))


def _open(given: Input, offered: Mapping[str, Any], options: Mapping[str, Any]) -> Input:
    """What an outer `Input` or the call's own `options` state holds over what an inner one does."""
    usual = vars(Input(None))
    while callable(given.data) or isinstance(given.data, Input):
        if isinstance(given.data, Input):
            stated = {name: value for name, value in vars(given).items() if name != "data" and value != usual[name]}
            settings = {**given.data.settings, **given.settings}
            given = replace(given.data, **{**stated, **options, "settings": settings})
        else:
            given = replace(given, data=call_with(given.data, offered, "input function"))
    return given


def _failing(cause: Exception) -> Iterator[Batch]:
    yield from ()
    raise cause


def _is_path(data: Any) -> bool:
    return isinstance(data, (str, os.PathLike))


def _is_one_batch(data: Any) -> bool:
    return is_table(data) or isinstance(data, tuple) and len(data) == 2 and is_table(data[0])


def _by_feed_order(items: Iterable[Any], names: Sequence[str], size: int) -> Iterator[dict[str, Any]]:
    """An item is one sample, or a list of them as `paddle.batch` makes."""

    def is_batch(item: Any) -> bool:
        fits = isinstance(item, list) and all(
            isinstance(sample, (tuple, list)) and len(sample) == len(names) for sample in item
        )
        return fits and (len(item) != len(names) or isinstance(item[0], tuple))

    source = iter(items)
    for item in source:
        samples = item if is_batch(item) else [item, *itertools.islice(source, size - 1)]
        if any(not isinstance(sample, LISTS) or len(sample) != len(names) for sample in samples):
            raise ValueError(f"each sample of the reader must have a value for each of feed_order={list(names)}")
        if samples:
            yield dict(zip(names, map(list, zip(*samples))))


class Rows:
    """An input that has been opened."""

    def __init__(self, given: Any, options: Mapping[str, Any], offered: Mapping[str, Any], label: str | None) -> None:
        self._reopen = lambda: _open(Input(given, **options), offered, options)
        self.how = self._reopen()
        self.label = self.how.label or label
        self.files: list[str] = []
        self.head: list[Batch] = []
        self._rest: Iterator[Batch] | None = None
        self._passes = 0
        data = self.how.data
        if _is_path(data) or isinstance(data, (list, tuple)) and data and all(map(_is_path, data)):
            self.files = [os.fspath(path) for path in ([data] if _is_path(data) else data)]
            return
        if type(data).__name__ == "Series":
            raise TypeError("a Series is not a table; give a data frame, such as frame.iloc[[7]] for one row")
        if _is_one_batch(data):
            self.head = [batch_of(data, self.label)]
        elif isinstance(data, Iterable):
            self._rest = self._batches(data)
            self.head = list(itertools.islice(self._rest, 1))
        else:
            raise TypeError(f"an input must be a path, a table, a dict, an iterable or a function, not {data!r}")
        if not self.head or not self.head[0].table.rows():
            raise ValueError(
                "the input has no rows" + ("; a one-shot iterator can be used only once" * isinstance(data, Iterator))
            )

    def _batches(self, items: Iterable[Any]) -> Iterator[Batch]:
        if self.how.feed_order:
            items = _by_feed_order(
                items, [getattr(name, "name", name) for name in self.how.feed_order], self.how.batch_size or 128
            )
        return (batch_of(item, self.label) for item in items)

    @property
    def is_stream(self) -> bool:
        return self._rest is not None

    @property
    def batch_size(self) -> int | None:
        """A stream's is that of its own batches."""
        return self.head[0].table.rows() if self.is_stream else self.how.batch_size

    def first_cells(self, name: str) -> list[str]:
        """A field's text in the first rows."""
        rows = self.files or self.head[0].table
        return _native.first_cells(to_json({"input": dict(self.how.settings)}), rows, name)

    def kinds(self) -> dict[str, Kind]:
        if self.files:
            fields = json.loads(_native.peek_fields(to_json({"input": dict(self.how.settings)}), self.files))
            kinds = {one["name"]: Kind(one["dtype"], (None,) if one["split"] else ()) for one in fields}
        else:
            kinds = self.head[0].kinds
        for name in self.how.sequences:
            if name not in kinds:
                raise ValueError(f"sequences names {name!r}, but the input has only {list(kinds)}")
        return {
            name: Kind(kind.dtype, (None, *kind.shape[1:])) if name in self.how.sequences else kind
            for name, kind in kinds.items()
        }

    def read_ahead(self, rows: int, steps: int | None = None) -> None:
        """For a model that learns from a stream before it trains. It takes `rows` in all, or `steps` batches."""
        count = sum(batch.table.rows() for batch in self.head)
        try:
            while self._rest is not None and count < rows and (steps is None or len(self.head) < steps):
                self.head.append(next(self._rest))
                count += self.head[-1].table.rows()
        except StopIteration:
            pass
        except Exception as cause:
            # The batches before it are trained on and saved first.
            self._rest = _failing(cause)

    def tables(self, steps: int | None, *, is_bounded: bool = False) -> Iterator[_native.Table]:
        """One pass over a stream. Unless something bounds it, a long one gets a warning."""
        self._passes += 1
        if self._passes == 1:
            batches: Iterator[Batch] = itertools.chain(self.head, self._rest or ())
        else:
            data = self._reopen().data
            if data is self.how.data and isinstance(data, Iterator):
                raise ValueError(ONE_SHOT)
            batches = self._batches(data)
        deadline = None if steps or is_bounded else time.monotonic() + SECONDS_BEFORE_WARNING
        for count, batch in enumerate(itertools.islice(batches, steps)):
            if deadline and time.monotonic() > deadline:
                warn(f"the input has given {count:,} batches and goes on; if it is endless, give `steps` or Ctrl-C")
                deadline = None
            yield batch.table

    def native(self, steps: int | None = None, *, is_bounded: bool = False) -> _native.Table | list[str]:
        if self.files:
            return self.files
        table = _native.Table([batch.table for batch in self.head])
        return table.streamed(lambda: self.tables(steps, is_bounded=is_bounded)) if self.is_stream else table

    def kept(self, steps: int | None, progress: Progress) -> _native.Table | list[str]:
        """For rows that are read again and again."""
        if not self.is_stream:
            return self.native()
        tables = []
        for table in self.tables(steps):
            tables.append(table)
            progress.show(f"reading the evaluation input: {len(tables):,} batches")
        return _native.Table(tables)

    def settings(self) -> dict[str, Any]:
        return {f"input.{key}": value for key, value in self.how.settings.items()}

    def setting_pairs(self) -> list[tuple[str, str]]:
        return as_pairs(self.settings())


def as_pairs(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, to_json(value)) for key, value in settings.items()]
