"""Uses rs.torch_op, and writes a model with each exporter, an input x.npy and its results y.npz.

PyTorch comes from the folder that is given, behind this environment's own NumPy, onnx and onnxscript.
"""

import sys

import numpy as np
import pytest
from torch_specs import best, darken, scale

import rknn_sobel as rs

sys.path.append(sys.argv[1])
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = torch.nn.Conv2d(3, 4, 3), torch.nn.Conv2d(4, 2, 1)
        self.scale, self.best, self.darken = map(rs.torch_op, (scale, best, darken))

    def forward(self, x):
        y = self.scale(self.first(x), gains=(2, 0.5), mode="abs")
        y = self.scale(y, self.first.bias, step=1)
        values, places = self.best(self.last(y), k=3)
        return values + 1, places, self.darken((x * 255).to(torch.uint8), by=9).float()


class Halved(torch.nn.Module):
    def forward(self, x):
        return rs.torch_op(scale)(x, None) + 1


torch.manual_seed(0)
model, x = Model().eval(), torch.rand(1, 3, 10, 18)
results = model(x)
np.save("x.npy", x.numpy())
np.savez("y.npz", *(result.detach().numpy() for result in results))

y = scale(model.first(x).detach().numpy(), gains=(2, 0.5), mode="abs")
y = scale(y, model.first.bias.detach().numpy(), step=1)
values, places = best(model.last(torch.from_numpy(y)).detach().numpy(), k=3)
assert np.array_equal(results[0].detach(), values + 1) and np.array_equal(results[1], places)
assert torch.equal(torch.compile(model, backend="eager")(x)[0], results[0])
for call, message in [
    (lambda: model.darken(x), r"\.to\(torch.uint8\)"),
    (lambda: model.scale(x.numpy()), "must be a tensor"),
    (lambda: model.scale(x[0]), "has shape 3x10x18"),
    (lambda: model.scale(x, gain=2), "no attribute 'gain'"),
    (lambda: results[0].sum().backward(), "no gradient"),
]:
    with pytest.raises(rs.InputError, match=message):
        call()

for name, dynamo in (("script", False), ("dynamo", True)):
    torch.onnx.export(model, (x,), f"{name}.onnx", dynamo=dynamo)
    free = {"dynamic_shapes": [{3: "width"}]} if dynamo else {"dynamic_axes": {"x": {3: "width"}}}
    torch.onnx.export(Halved().eval(), (x,), f"{name}-free.onnx", dynamo=dynamo, input_names=["x"], **free)
