"""Signs of life for long work. They appear only on a terminal, so that logs and pipes stay clean."""

from __future__ import annotations

import contextlib
import os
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
