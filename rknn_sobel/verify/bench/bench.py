"""One op on one set of inputs: making each entry, and checking its result before it is timed."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel import api
from rknn_sobel.errors import (
    BuildError,
    Error,
    InputError,
    MismatchError,
    RunError,
    ToolMissingError,
    UnsupportedError,
)
from rknn_sobel.oracle import compare, inputs
from rknn_sobel.oracle.judge import Judge
from rknn_sobel.spec import Op, Shape, format_shape, wire
from rknn_sobel.verify import runners
from rknn_sobel.verify.bench import onnx_runtime, peers
from rknn_sobel.verify.bench.peers import Peer
from rknn_sobel.verify.bench.report import Report
from rknn_sobel.verify.bench.timing import Entry, race

_FRAME = (763, 1024)
_MOST_ELEMENTS = 2**28


class Bench(contextlib.ExitStack):
    """Use it as a context manager. A backend in ``required`` raises where another is only left out."""

    def __init__(
        self,
        op: Op,
        attrs: Mapping[str, Any] | None = None,
        shapes: Sequence[Shape] | None = None,
        *,
        threads: int = 1,
        device: str | None = None,
        required: Iterable[str] = (),
    ) -> None:
        super().__init__()
        self.op, self.attrs = op, op.coerce_attrs(attrs)
        self.threads, self.device, self.required = threads, device, list(required)
        self.shapes = self._checked(shapes) if shapes else inputs.shapes_near(op, self.attrs, *_FRAME)
        generator, arrays = np.random.default_rng(0), []
        for tensor, shape in zip(op.inputs, self.shapes, strict=False):
            within = op.ranges.get(tensor.name)
            kind = "small values" if tensor.dtype.kind == "f" and within is None else "noise"
            arrays.append(inputs.values(shape, tensor.dtype, kind, generator, within=within))
        self.case = Judge(op, self.attrs).case_with_valid_indices(arrays)
        self.arrays = self.case.arrays
        self._opencl_device = ""

    def _checked(self, shapes: Sequence[Shape]) -> list[Shape]:
        if len(shapes) < sum(not tensor.optional for tensor in self.op.inputs):
            flags = " ".join(f"--shape {format_shape(s)}" for s in self.op.example_shapes(self.attrs))
            raise InputError(f"{self.op.name} needs a shape for each input, as in: {flags}")
        self.op.bind(shapes, self.attrs)
        if inputs.element_count(shapes) > _MOST_ELEMENTS:
            raise InputError("the inputs have over 2**28 elements. Give a smaller --shape.")
        return list(shapes)

    def run(self, seconds: float, peer_files: Iterable[Path] = ()) -> Report:
        """Time the ``required`` backends, or all, with their plugins and the peers."""
        backends = [backend for backend in api.BACKENDS if backend in (self.required or api.BACKENDS)]
        rivals = [p for p in self.find_peers(peer_files) if p.against != "opencl" or "opencl" in backends]
        entries = [self.spec(), *(self.kernel(backend) for backend in backends if backend != "numpy")]
        entries += [self.plugin(backend) for backend in backends if backend != "ascend"]
        entries += map(self.peer, rivals)
        race(entries, seconds)
        return Report(self.op, self.attrs, self.shapes, self.threads, entries)

    def find_peers(self, files: Iterable[Path] = ()) -> list[Peer]:
        """Those of these files, or else of the file beside the spec; and ONNX Runtime, if it has the op."""
        paths = list(files) or filter(Path.is_file, [peers.file_beside(self.op)])
        found = [peer for path in paths for peer in peers.load(path)]
        self.enter_context(peers.opencv_threads(self.threads))
        return found + onnx_runtime.peers_of(self.op, self.threads)

    def spec(self) -> Entry:
        call = functools.partial(self.op.evaluate, self.arrays, self.attrs)
        return Entry("the spec", "spec", "numpy", call, ran_on=f"NumPy {np.__version__}")

    def kernel(self, backend: str) -> Entry:
        """``op.compile(backend)``, from arrays to preallocated arrays."""
        with self._ours("kernel", backend) as entry:
            compiled: Any = api.compile_op(
                self.op, backend, self.attrs, threads=self.threads, device=self.device
            )
            out = [np.empty_like(result, order="C") for result in self.case.expected]
            call = functools.partial(compiled, *self.arrays, out=out)
            call()
            self._verify(entry, out)
            kernel = compiled.kernel_for(*self.shapes)
            if backend == "opencl":
                self._opencl_device = kernel.device.name
                entry.ran_on = f"the OpenCL device {self._opencl_device}"
            if backend == "ascend":
                _count(entry, kernel.stats)
            else:
                entry.call = call
        return entry

    def plugin(self, backend: str) -> Entry:
        """The plugin in the stand-in runtime, on float32 tensors."""
        with self._ours("plugin", backend) as entry:
            runner = self.enter_context(runners.PluginRunner(self.op, self.attrs, backend, self.device))
            with _plugin_threads(self.threads):
                self._verify(entry, runner(self.arrays))
            session = runner.session
            assert session is not None
            entry.inner, entry.ran_on = lambda: session.compute_seconds, runner.place
            entry.call = functools.partial(session.run, *self.arrays)
        return entry

    @contextlib.contextmanager
    def _ours(self, kind: str, backend: str) -> Iterator[Entry]:
        entry = Entry(f"{backend} {kind}", kind, backend)
        try:
            yield entry
        except (BuildError, RunError, MismatchError) as error:
            entry.failed, entry.remark = True, str(error)
        except (UnsupportedError, ToolMissingError) as error:
            if backend in self.required:
                raise
            entry.remark = str(error)

    def _verify(self, entry: Entry, results: Sequence[np.ndarray]) -> None:
        """The time of a wrong result is of no use."""
        verdict = self.case.verdict(
            results, plugin=entry.kind == "plugin", may_flush=entry.backend == "opencl"
        )
        if verdict.differences:
            raise RunError(f"{verdict.differences[0]}. Run rknn-sobel check.")

    def peer(self, peer: Peer) -> Entry:
        """One against "opencl" runs on the device of the ``kernel`` that was made before it."""
        entry = Entry(peer.title, "peer", peer.against)
        arrays = [wire.to_float32(x) if peer.against == "plugin" else x.copy() for x in self.arrays]
        try:
            if peer.against == "opencl":
                if not self._opencl_device:
                    raise ToolMissingError("the opencl backend does not run here.")
                peers.use_opencv_device(self._opencl_device)
                entry.ran_on = f"the OpenCL device {self._opencl_device}"
            call = peer.make_call(arrays, self.attrs)
            entry.remark = self._agreement(call())
            entry.call = call
        except Error as error:
            entry.remark = str(error)
        except Exception as error:  # someone else's code
            entry.remark = f"it raised {type(error).__name__}: {' '.join(str(error).split())}"
        return entry

    def _agreement(self, returned: Any) -> str:
        """How a peer's results differ from the spec's. Their dtype and axes of size 1 may."""
        results = returned if isinstance(returned, tuple | list) else [returned]
        expected = self.case.expected
        if [np.squeeze(x).shape for x in results] != [np.squeeze(x).shape for x in expected]:
            return "its results have other shapes than the spec's."
        actual = [
            np.reshape(x, like.shape).astype(like.dtype) for x, like in zip(results, expected, strict=True)
        ]
        if not (found := compare.differences(self.op, expected, actual)):
            return ""
        share = sum(difference.count for difference in found) / sum(x.size for x in expected)
        largest = max(difference.errors().max() for difference in found)
        return f"it differs from the spec in {100 * share:.3g}% of the values, by up to {largest:.3g}."


def _count(entry: Entry, stats: Any) -> None:
    """An emulator's time says nothing of a chip's, but the work that it counts does."""
    entry.ran_on = "our Ascend C emulator"
    entry.counts = {name: getattr(stats, name) for name in ("vector_calls", "bytes_read", "bytes_written")}
    counted = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in entry.counts.items())
    entry.remark = f"{counted}, in {entry.ran_on}."


@contextlib.contextmanager
def _plugin_threads(threads: int) -> Iterator[None]:
    """A plugin reads its limit from the environment, at ``init``."""
    variable = "RKNN_SOBEL_THREADS"
    before, os.environ[variable] = os.environ.get(variable), str(threads)
    try:
        yield
    finally:
        del os.environ[variable]
        os.environ.update({} if before is None else {variable: before})
