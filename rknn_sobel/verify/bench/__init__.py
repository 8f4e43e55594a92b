"""Timing an op on each backend beside its peers, in one run. No file here knows an op by name."""

from rknn_sobel.verify.bench.bench import Bench
from rknn_sobel.verify.bench.peers import peer
from rknn_sobel.verify.bench.report import Report
from rknn_sobel.verify.bench.timing import Entry, race

__all__ = ["Bench", "Entry", "Report", "peer", "race"]
