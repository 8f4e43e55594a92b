"""The kinds of stage: an output, or an intermediate array whose elements are used more than once.

Code that depends on the kind matches on ``Stage`` and ends in ``assert_never``, so mypy finds a missing case.
"""

from __future__ import annotations

from dataclasses import dataclass

from rknn_sobel.graph.ir import Buffer, Expr, Origin
from rknn_sobel.spec import Dim


@dataclass(eq=False, repr=False)
class _Computed(Buffer):
    axes: tuple[str, ...]
    body: Expr
    origin: Origin

    @property
    def domain(self) -> dict[str, Dim]:
        """The extent of each axis that ``body`` runs over."""
        return dict(zip(self.axes, self.shape, strict=True))

    @property
    def position(self) -> tuple[Dim, ...]:
        """The index of the element that is being computed."""
        return position_in(self.axes, self.shape)


@dataclass(eq=False, repr=False)
class Map(_Computed):
    """Each element is ``body``. A traced graph's outputs are maps that nothing loads."""


@dataclass(eq=False, repr=False)
class Reduce(_Computed):
    """``body``, combined by the operation ``op`` over all the ``reduced`` axes."""

    op: str
    reduced: dict[str, Dim]  # axis: extent

    @property
    def domain(self) -> dict[str, Dim]:
        return super().domain | self.reduced


@dataclass(eq=False, repr=False)
class Scan(_Computed):
    """The running result of the operation ``op`` on ``body``, along the axis ``along``, in order."""

    op: str
    along: str


Stage = Map | Reduce | Scan


def position_in(axes: tuple[str, ...], shape: tuple[Dim, ...]) -> tuple[Dim, ...]:
    return tuple(
        Dim.of(0 if extent.constant == 1 else axis) for axis, extent in zip(axes, shape, strict=True)
    )
