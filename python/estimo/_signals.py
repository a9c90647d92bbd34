"""Ctrl-C and SIGTERM during training, which saves a checkpoint first."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator

from . import _native

# Python runs a handler only when the engine reports progress. One that waits for a store or a pipe reports none.
SECONDS_BEFORE_STOPPING = 1.0
SECONDS_BEFORE_GIVING_UP = 20.0
STATUS = 128 + signal.SIGTERM


class _Guard:
    """Turns SIGTERM into an exception, on which training saves, and watches for signals that Python cannot attend."""

    def __init__(self, stop: _native.Stop) -> None:
        self.was_terminated = False
        self._stop = stop
        self._is_attended = threading.Event()
        # A program's own handlers stay in charge.
        self._takes_ctrl_c = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        self._takes_sigterm = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        self._earlier_wakeup = signal.set_wakeup_fd(self._writer.fileno())
        if self._earlier_wakeup != -1:
            # An event loop depends on it.
            signal.set_wakeup_fd(self._earlier_wakeup)
        self._watcher = threading.Thread(target=self._watch, name="estimo-signals", daemon=True)
        self._watcher.start()
        if self._takes_sigterm:
            signal.signal(signal.SIGTERM, self._terminate)

    def _terminate(self, *_: object) -> None:
        if not self.was_terminated:
            self.was_terminated = True
            self._is_attended.set()
            raise SystemExit(STATUS)

    def _watch(self) -> None:
        while numbers := self._reader.recv(64):
            if self._takes_ctrl_c and signal.SIGINT in numbers:
                self._stop.request()
            if self._takes_sigterm and signal.SIGTERM in numbers:
                self._is_attended.wait(SECONDS_BEFORE_STOPPING)
                self._stop.request()
                if not self._is_attended.wait(SECONDS_BEFORE_GIVING_UP):
                    os._exit(STATUS)

    def restore(self) -> None:
        signal.set_wakeup_fd(self._earlier_wakeup)
        # The input may have set a handler of its own since.
        if signal.getsignal(signal.SIGTERM) == self._terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def close(self) -> None:
        self._is_attended.set()
        self._writer.shutdown(socket.SHUT_WR)
        self._watcher.join()
        self._reader.close()
        self._writer.close()


_GUARDS: list[_Guard] = []
# By thread: its mask of signals from before the fork that it is in.
_MASKS: dict[int, set[int | signal.Signals]] = {}


def _hold_signals() -> None:
    """Until a forked child has dropped the guard, a signal to it would wake its parent's watcher."""
    if _GUARDS:
        _MASKS[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])


def _release_signals() -> None:
    mask = _MASKS.pop(threading.get_ident(), None)
    if mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _drop_guards() -> None:
    """A worker that an input forks must die on SIGTERM as usual."""
    while _GUARDS:
        _GUARDS.pop().restore()
    _release_signals()


os.register_at_fork(before=_hold_signals, after_in_parent=_release_signals, after_in_child=_drop_guards)


@contextlib.contextmanager
def saving_on_signals(stop: _native.Stop) -> Iterator[None]:
    """`stop` is that of the call inside."""
    # No other thread can take signals.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    guard = _Guard(stop)
    _GUARDS.append(guard)
    try:
        yield
    finally:
        if guard in _GUARDS:
            _GUARDS.remove(guard)
            guard.restore()
            guard.close()
        if guard.was_terminated:
            # Whoever sent it sees the process end by it.
            signal.raise_signal(signal.SIGTERM)
