"""Spells ``break`` and comprehensions as plain ``for`` statements, which are all that can become loops.

Only the lines that need it are rewritten, and only if the source is there and matches the loaded code.
"""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
import operator
from collections.abc import Callable, Iterator, Set
from types import CodeType
from typing import Any

_FUTURES = functools.reduce(
    operator.or_, (getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
)


def _collected(function: Callable[[Any], Any], iterable: Any) -> Any:
    items = []
    for item in iterable:
        items.append(function(item))
    return items


def _summed(function: Callable[[Any], Any], iterable: Any, start: Any = 0) -> Any:
    for item in iterable:
        start = start + function(item)
    return start


BUILTINS = {"_rs_collected": _collected, "_rs_summed": _summed}


def rewritten(code: CodeType, lines: Set[tuple[str, int]]) -> CodeType:
    """``lines`` are those of the loops, each with its file."""
    ours = frozenset(line for filename, line in lines if filename == code.co_filename)
    if not ours:
        return code
    source = "".join(linecache.getlines(code.co_filename))
    before, after = (
        _compiled(source, code.co_filename, code.co_flags & _FUTURES, each)
        for each in (frozenset[int](), ours)
    )
    key = code.co_name, code.co_firstlineno
    if before.get(key) != code or key not in after or after[key].co_freevars != code.co_freevars:
        return code
    return after[key]


@functools.lru_cache(maxsize=8)
def _compiled(
    source: str, filename: str, flags: int, lines: frozenset[int]
) -> dict[tuple[str, int], CodeType]:
    """The whole file is compiled, so that each function has the closure that it had."""
    try:
        tree = ast.fix_missing_locations(_Rewriter(lines).visit(ast.parse(source)))
        codes = list(_inner(compile(tree, filename, "exec", flags, dont_inherit=True)))
    except SyntaxError:
        return {}
    keys = [(code.co_name, code.co_firstlineno) for code in codes]
    return {key: code for key, code in zip(keys, codes, strict=True) if keys.count(key) == 1}


def _inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for item in code.co_consts:
        if isinstance(item, CodeType):
            yield from _inner(item)


def _parsed(text: str, place: ast.stmt | ast.expr) -> Any:
    statements = ast.parse(text).body
    for each in (inner for statement in statements for inner in ast.walk(statement)):
        ast.copy_location(each, place)
    return statements


class _Rewriter(ast.NodeTransformer):
    def __init__(self, lines: Set[int]) -> None:
        self.lines = lines

    def visit_For(self, loop: ast.For) -> Any:
        """After a ``break``, the rounds that are left do nothing."""
        self.generic_visit(loop)
        if loop.orelse or self.lines.isdisjoint(
            range(loop.lineno, loop.body[0].lineno + (loop.body[0].lineno == loop.lineno))
        ):
            return loop
        flag, item = f"_left{loop.lineno}", f"_item{loop.lineno}"
        breaks = _Breaks(flag)
        body = breaks.visit(ast.Module(loop.body, [])).body
        if not breaks.found:
            return loop
        template = f"{flag} = False\nfor {item} in _:\n if {flag}: continue\n _ = {item}"
        start, new = _parsed(template, loop)
        new.iter, new.body[1].targets = loop.iter, [loop.target]
        new.body += body
        return [start, new]

    def visit_ListComp(self, comprehension: ast.ListComp) -> Any:
        return self._as_call("_rs_collected", comprehension) or self.generic_visit(comprehension)

    def visit_Call(self, call: ast.Call) -> Any:
        helper = {"sum": "_rs_summed", "list": "_rs_collected"}.get(getattr(call.func, "id", ""))
        first = call.args[0] if call.args else None
        if (
            helper
            and isinstance(first, ast.GeneratorExp | ast.ListComp)
            and (new := self._as_call(helper, first))
        ):
            new.args += call.args[1:]
            new.keywords = call.keywords
            return new
        return self.generic_visit(call)

    def _as_call(self, helper: str, comprehension: ast.ListComp | ast.GeneratorExp) -> ast.Call | None:
        clause, *more = comprehension.generators
        span = range(comprehension.lineno, (comprehension.end_lineno or 0) + 1)
        assigns = any(isinstance(each, ast.NamedExpr) for each in ast.walk(comprehension))
        if more or clause.ifs or assigns or self.lines.isdisjoint(span):
            return None
        call: ast.Call = _parsed(f"{helper}(lambda _item: [_ for _ in [_item]][0], _)", comprehension)[
            0
        ].value
        single = next(each for each in ast.walk(call) if isinstance(each, ast.ListComp))
        single.elt, single.generators[0].target = self.visit(comprehension.elt), clause.target
        call.args[1] = self.visit(clause.iter)
        return call


class _Breaks(ast.NodeTransformer):
    """Those of one loop."""

    def __init__(self, flag: str) -> None:
        self.flag, self.found = flag, False

    def visit_Break(self, statement: ast.Break) -> Any:
        self.found = True
        return _parsed(f"{self.flag} = True\ncontinue", statement)

    def visit_For(self, loop: ast.For | ast.While) -> Any:
        loop.orelse = self.visit(ast.Module(loop.orelse, [])).body
        return loop

    def visit_While(self, loop: ast.While) -> Any:
        return self.visit_For(loop)
