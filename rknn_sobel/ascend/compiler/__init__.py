"""From a graph to tile plans. It makes no text and runs nothing.

``sweep`` decides what a tile covers, ``windows`` what is copied for it, ``lowering`` and ``arithmetic`` which
vector calls compute it, ``slots`` where their results lie, and ``plan`` how large it can be.
"""

from rknn_sobel.ascend.compiler.plan import TilePlan, plan_tiles

__all__ = ["TilePlan", "plan_tiles"]
