"""Hand-overs and aarch64 CPU instructions of whole models, deployed with and without --no-native.

python benchmarks/models.py --runtime LIB MODEL.onnx...    MODEL.npz, beside each, is its sample
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

import rknn_sobel as rs
from rknn_sobel.rknn.converter import Toolkit
from rknn_sobel.verify.bench.model import ModelCount, count_model


def count(model: Path, no_native: bool, runtime: str, toolkit: Toolkit) -> ModelCount:
    with tempfile.TemporaryDirectory() as folder:
        sample, bundle = model.with_suffix(".npz"), Path(folder, "bundle")
        rs.deploy(model, bundle, sample=sample, no_native=no_native, runtime=runtime, toolkit=toolkit)
        return count_model(bundle, runtime)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--runtime", required=True, help="a librknnrt.so")
    args = parser.parse_args()
    print("| Model | Plugins | Hand-overs | Thousand instructions | Fewer by |\n|---|---|---|---|---|")
    gains = []
    with Toolkit() as toolkit:
        for model in args.models:
            plain, native = (count(model, no_native, args.runtime, toolkit) for no_native in (True, False))
            gain = plain.counts.total / native.counts.total
            gains += [gain] * bool(plain.op_types)
            figures = [
                (len(each.op_types), each.hand_overs, each.counts.total // 1000) for each in (plain, native)
            ]
            cells = (f"{before:,} → {after:,}" for before, after in zip(*figures, strict=True))
            print(f"| {model.stem} | {' | '.join(cells)} | {gain:.2f}× |", flush=True)
    if gains:
        print(f"\nGeometric mean of those that need a plugin: {statistics.geometric_mean(gains):.2f}×.")


if __name__ == "__main__":
    main()
