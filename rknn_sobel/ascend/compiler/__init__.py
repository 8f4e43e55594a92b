"""From a graph to a schedule of tile plans. It makes no text and runs nothing.

``schedule`` decides which stages are stored, ``layouts`` and ``sweep`` what a tile covers, ``windows`` what
is copied for it, ``lowering`` which vector calls compute it, ``slots`` where their results lie, and ``plan``
how large it can be.
"""

from rknn_sobel.ascend.compiler.plan import TilePlan
from rknn_sobel.ascend.compiler.schedule import Route, Schedule, schedule

__all__ = ["Route", "Schedule", "TilePlan", "schedule"]
