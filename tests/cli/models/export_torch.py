"""Run by the converter's Python, which has PyTorch: writes warp.onnx, an input x.npy and its result y.npy."""

import numpy as np
import torch
from torch.nn import functional


class Warp(torch.nn.Module):
    """A spatial transformer, whose grid a flow field then bends."""

    def __init__(self):
        super().__init__()
        self.flow = torch.nn.Conv2d(3, 2, 3, padding=1)
        self.pose = torch.nn.Linear(3, 6)

    def forward(self, x):
        theta = torch.eye(2, 3) + 0.2 * self.pose(x.mean((2, 3))).view(-1, 2, 3)
        grid = functional.affine_grid(theta, x.shape, align_corners=False)
        grid = grid + 0.1 * self.flow(x).tanh().permute(0, 2, 3, 1)
        return functional.grid_sample(x, grid, align_corners=False)


torch.manual_seed(0)
warp, x = Warp().eval(), torch.rand(1, 3, 24, 32)
torch.onnx.export(warp, (x,), "warp.onnx", dynamo=False)  # the other exporter needs onnxscript
np.save("x.npy", x.numpy())
np.save("y.npy", warp(x).detach().numpy())
