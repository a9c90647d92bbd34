"""Progress on standard error: one line that changes in a terminal or a notebook, and a line now and then in a log."""

from __future__ import annotations

import json
import logging
import os
import sys
import time
import warnings

LOG = logging.getLogger("estimo")
SECONDS_BETWEEN_LOG_LINES = 2.0


class EstimoWarning(UserWarning):
    """Something that may be a mistake."""


def user_frame() -> tuple[int, str]:
    """How far up the stack the first line outside this package is, and that line."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, depth = frame.f_back, depth + 1
    return depth, f"{frame.f_code.co_filename}:{frame.f_lineno}"


def warn(text: str) -> None:
    warnings.warn(text, EstimoWarning, stacklevel=user_frame()[0])


class Progress:
    """Takes the reports of one call. Setting the logger `estimo` to WARNING silences it."""

    def __init__(self, every_steps: int | None = None) -> None:
        """With `every_steps`, a line stays once training has passed a multiple of it, and the clock plays no part."""
        self._every_steps = every_steps
        self._step = 0
        self._redraws = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._width, self._logged_at = 0, time.monotonic()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            self._write("\n")

    def _write(self, text: str) -> None:
        if sys.stderr and LOG.level <= logging.INFO:
            print(text, end="", file=sys.stderr, flush=True)

    def show(self, line: str, *, stays: bool = False) -> None:
        if self._redraws:
            self._write(f"\r{line:<{self._width}}" + "\n" * stays)
            self._width = 0 if stays else len(line)
        elif stays or time.monotonic() - self._logged_at >= SECONDS_BETWEEN_LOG_LINES:
            self._write(line + "\n")
            self._logged_at = time.monotonic()

    def _show_step(self, line: str, step: int, last: int | None) -> None:
        every = self._every_steps
        stays = step == last or every is not None and step // every > self._step // every
        self._step = step
        if stays or self._redraws or every is None:
            self.show(line, stays=stays)

    def __call__(self, text: str) -> None:
        report = json.loads(text)
        if "step" in report:
            of = f" of {report['last']}" if report["last"] else ""
            line = f"step {report['step']}{of}: loss {report['loss']:.4f}, {report['rate'] or 0:,.0f} examples/s"
            self._show_step(line, report["step"], report["last"])
        elif "rows" in report:
            self.show(f"{report['purpose']}: {report['rows']:,} rows")
        elif "evaluation" in report:
            step, metrics = report["evaluation"]["global_step"], report["evaluation"]["metrics"]
            figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items() if value is not None)
            self.show(f"evaluation at step {step}: {figures}", stays=True)
        elif "warning" in report:
            warn(report["warning"])
        else:
            self.show(report["note"], stays=True)
