"""The `jaxrl-bounds` command."""

import atexit
import contextlib
import gc
import os
import platform
import signal
import sys
import warnings
from collections.abc import Sequence

from jaxrl_bounds.cli.arguments import app

__all__ = ["main"]


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from jaxrl_bounds.cli import display

    display.message(f"warning: {message}")


def _terminate(*_: object) -> None:
    """As Ctrl-C, so that a scheduler's notice also leaves a study's folder tidy."""
    raise KeyboardInterrupt(signal.SIGTERM)


def _keep_compilations() -> None:
    """In JAX's own cache, between runs. Machines that share a home may differ in their CPUs."""
    import platformdirs  # which --help is spared

    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return  # others may use that folder, and JAX cannot keep a size limit unless all of them do
    folder = platformdirs.user_cache_path("jaxrl_bounds") / platform.node()
    with contextlib.suppress(OSError):  # where nothing can be written, every run compiles
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**28))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code. A user's mistake gives a message, never a traceback."""
    if arguments is None and "--help" not in sys.argv:  # the process is the command's own
        signal.signal(signal.SIGTERM, _terminate)
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # the locale's may not hold a label
        _keep_compilations()
        atexit.register(gc.freeze)  # a last collection would only delay the exit
        gc.set_threshold(100_000)  # importing and tracing make many objects, and little garbage
        os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(app(arguments, result_action="return_value") or 0)
    except KeyboardInterrupt as stop:
        sys.stdout.flush()
        print("interrupted", file=sys.stderr, flush=True)
        # A compiled run cannot be stopped, and a normal exit would wait for it.
        os._exit(128 + (stop.args or [signal.SIGINT])[0])
    except BrokenPipeError:
        return 141
    except (ValueError, OSError, MemoryError) as error:
        from jaxrl_bounds.cli.display import message
        from jaxrl_bounds.numerics.status import InputError

        if not isinstance(error, InputError | OSError | MemoryError):
            raise
        message(f"error: {str(error) or 'out of memory'}")
        return 1
