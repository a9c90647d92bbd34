"""Makes a trainer leave evidence in $ESTIMO_EVIDENCE. It runs at the start of every Python from 2.7 on."""

import os
import sys

FOLDER = os.environ.get("ESTIMO_EVIDENCE", "")


def describe(kind, error, trace):
    # type: (type[BaseException], BaseException, Any) -> dict[str, Any]
    import traceback

    frames = [list(frame)[:4] for frame in traceback.extract_tb(trace)]
    text = "".join(traceback.format_exception_only(kind, error))
    if isinstance(error, SyntaxError) and error.filename:
        frames.append([error.filename, error.lineno or 0, "", (error.text or "").strip()])
        text = "%s: %s" % (kind.__name__, error.msg)
    # With the code's file, line, function and text, outermost first.
    return {"text": text.strip(), "frames": frames}


def record_exceptions():
    # type: () -> None
    usual = sys.excepthook

    def hook(kind, error, trace):
        # type: (type[BaseException], BaseException, Any) -> None
        try:
            import json

            with open(os.path.join(FOLDER, "exception-%d.json" % os.getpid()), "w") as file:
                json.dump(describe(kind, error, trace), file)
        except Exception:
            pass
        usual(kind, error, trace)

    sys.excepthook = hook


class AroundPaddle(object):
    """Paddle takes over the fatal signals as it is imported. Coming after it, both reports are written."""

    def __init__(self, handler, file):
        # type: (Any, Any) -> None
        self.handler, self.file = handler, file

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name != "paddle":
            return None
        import importlib.machinery

        spec = importlib.machinery.PathFinder.find_spec(name, path)  # type: Any
        if spec and spec.loader:
            load = spec.loader.exec_module

            def exec_module(module):
                # type: (Any) -> None
                self.handler.disable()
                try:
                    load(module)
                finally:
                    self.handler.enable(self.file)

            spec.loader.exec_module = exec_module
        return spec


def record_stacks():
    # type: () -> None
    import faulthandler
    import signal

    crash = open(os.path.join(FOLDER, "crash.txt"), "a")
    faulthandler.enable(crash)
    faulthandler.register(signal.SIGURG, open(os.path.join(FOLDER, "stacks.txt"), "a"))
    if sys.version_info[0] > 2:
        sys.meta_path.insert(0, AroundPaddle(faulthandler, crash))


def run_the_usual_one():
    # type: () -> None
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        pass
    finally:
        sys.modules[__name__] = own


if False:
    from typing import Any

if os.path.isdir(FOLDER):
    record_exceptions()
    try:
        record_stacks()
    except ImportError:
        pass
run_the_usual_one()
