"""Signs of life for long work. They appear only on a terminal, so that logs and pipes stay clean."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator

from rknn_sobel.cli.main import report

_PATIENCE = 1.5  # seconds; a cached build takes less, a new one more


@contextlib.contextmanager
def bar(total: int | None, unit: str, label: str = "") -> Iterator[Callable[[], object]]:
    """Yield a function to call after each step."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, desc=label, leave=False, file=sys.stderr) as shown:
        yield shown.update


def say(message: object) -> None:
    """One line on stderr, above any bar."""
    if "tqdm" not in sys.modules:
        report(message)
        return
    from tqdm import tqdm

    with tqdm.external_write_mode(file=sys.stderr):
        report(message)


@contextlib.contextmanager
def if_slow(message: str) -> Iterator[None]:
    """Show ``message`` if the block takes a while."""
    if not sys.stderr.isatty():
        yield
        return
    # A descriptor of its own, since the block may divert stderr.
    with os.fdopen(os.dup(sys.stderr.fileno()), "w") as terminal:
        timer = threading.Timer(_PATIENCE, lambda: print(f"\r\x1b[K{message}", file=terminal, flush=True))
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


@contextlib.contextmanager
def steps() -> Iterator[Callable[[str], object]]:
    """Yield a function that names the step under way. One line shows it, with the time since the start."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from tqdm import tqdm

    done = threading.Event()
    # A descriptor of its own, since a step may divert stderr.
    with (
        os.fdopen(os.dup(sys.stderr.fileno()), "w") as terminal,
        tqdm(bar_format="{elapsed} {desc}...", leave=False, file=terminal) as shown,
    ):

        def tick() -> None:
            while not done.wait(1):
                shown.refresh()

        (ticker := threading.Thread(target=tick)).start()
        try:
            yield shown.set_description_str
        finally:
            done.set()
            ticker.join()


@contextlib.contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Take ``kill`` and a closed terminal for Ctrl-C, so that helper processes and temporary files go too."""
    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    plain = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]  # nohup ignores one
    for number in plain:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in plain:
            signal.signal(number, signal.SIG_DFL)


def print_line(line: str) -> None:
    """A file's or a tensor's name may hold what the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding))
