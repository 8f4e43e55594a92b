"""What Rockchip's converter 2.5.0 and runtime 2.3.2 do with ONNX's operators, as measured."""

from __future__ import annotations

HIGHEST_OPSET = 19
HIGHEST_IR_VERSION = 9
