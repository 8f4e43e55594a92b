"""Jinja2 templates, with the filters that keep users' text from becoming code."""

from __future__ import annotations

import functools
import re
import shlex
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2


def c_string(text: object) -> str:
    """A C string literal. ``?`` is escaped because of trigraphs."""
    escapes = {ord('"'): '\\"', ord("\\"): "\\\\", ord("?"): "\\?", ord("\n"): "\\n"}
    data = text if isinstance(text, bytes) else str(text).encode(errors="surrogateescape")
    body = "".join(escapes.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in data)
    return f'"{body}"'


def comment(text: object) -> str:
    """One line of ASCII that can neither end nor continue a ``//``, ``/* */`` or ``#`` comment."""
    line = re.sub(r"[^ -~]|\\", "_", " ".join(str(text).split()))
    return re.sub(r"(\*(?=/)|/(?=\*)|\?(?=\?))", r"\1 ", line)


def render(package: str, name: str, /, **context: Any) -> str:
    """Render ``templates/<name>`` of ``package``."""
    return _environment(package).get_template(name).render(**context)


@functools.cache
def _environment(package: str) -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(c_string=c_string, comment=comment, shell=lambda text: shlex.quote(str(text)))
    return environment
