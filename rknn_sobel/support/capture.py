"""Catching what native code writes to stderr, so that a failure can be told in one line."""

from __future__ import annotations

import contextlib
import io
import os
import tempfile
import threading
from collections.abc import Iterator

_ONE_AT_A_TIME = threading.RLock()  # or two threads could restore the descriptor in the wrong order


@contextlib.contextmanager
def captured_stderr() -> Iterator[io.StringIO]:
    """Divert file descriptor 2. The text is in the yielded buffer once the block has ended."""
    text = io.StringIO()
    with _ONE_AT_A_TIME, tempfile.TemporaryFile() as file, contextlib.redirect_stderr(text):
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield text
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            file.seek(0)
            text.write(file.read().decode(errors="replace"))
