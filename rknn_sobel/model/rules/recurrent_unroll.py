"""An RNN, a GRU or an LSTM as its equations, once for each time step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import vendor
from rknn_sobel.model.graphs import attributes_of, input_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule

_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
_NODES_A_STEP = 24


@rule("GRU LSTM RNN", "its equations, once for each time step")
def recurrent_unroll(node: ir.Node, g: Builder) -> Replacement:
    attrs, (x, w, r, bias, lengths, *rest) = attributes_of(node), [input_of(node, at) for at in range(8)]
    (steps, batch, _), (directions, _, hidden) = shape_of(x), shape_of(r)
    names = attrs.get("activations", _ACTIVATIONS[node.op_type] * directions)
    if not {"Relu", "Sigmoid", "Tanh"}.issuperset(names) or attrs.get("input_forget") or attrs["layout"]:
        return None
    if steps * directions * _NODES_A_STEP > vendor.MOST_UNROLLED_NODES:
        return None
    ys, finals = [], []
    for direction in range(directions):
        weights, recurrence, biases, h, c, peepholes = (
            each and g.Gather(each, np.int64(direction), axis=0) for each in (w, r, bias, *rest)
        )
        count = len(_ACTIVATIONS[node.op_type])
        cell = _Cell(g, node, names[direction * count :][:count], recurrence, biases, peepholes)
        fed = g.Add(g.MatMul(x, g.Transpose(weights)), cell.input_bias)
        zeros = g.constant(np.zeros((batch, hidden), np.float32))
        state, rows = [h or zeros, c or zeros][: 1 + (node.op_type == "LSTM")], [zeros] * steps
        for step in range(steps)[:: -1 if direction or attrs["direction"] == "reverse" else 1]:
            new = cell.step(g.Gather(fed, np.int64(step), axis=0), *state)
            rows[step] = new[0]
            if lengths is not None:
                is_live = g.Greater(g.reshape(g.cast(lengths, np.int64), [batch, 1]), step)
                rows[step] = g.Where(is_live, new[0], 0)
                new = [g.Where(is_live, *pair) for pair in zip(new, state, strict=True)]
            state = new
        ys.append(g.stack(rows, 0))
        finals.append(state)
    y, last = g.stack(ys, 1), [g.stack(column, 0) for column in zip(*finals, strict=True)]
    return [y, *last]


class _Cell:
    def __init__(
        self, g: Builder, node: ir.Node, activations: Sequence[str], *weights: ir.Value | None
    ) -> None:
        recurrence, biases, peepholes = weights
        self.g, self.kind, self.attrs, self.activations = g, node.op_type, attributes_of(node), activations
        self.hidden, self.recurrence = shape_of(recurrence)[1], g.Transpose(recurrence)
        biases = biases or g.constant(np.zeros(2 * shape_of(recurrence)[0], np.float32))
        self.input_bias, self.hidden_bias = g.add("Split", [biases], {"num_outputs": 2}, 2)
        self.peepholes = peepholes and self._gates(peepholes, 3)

    def step(self, fed: ir.Value, h: ir.Value, c: ir.Value | None = None) -> list[ir.Value]:
        g = self.g
        carried = g.Add(g.MatMul(h, self.recurrence), self.hidden_bias)
        if self.kind == "RNN":
            return [self._activate(0, g.Add(fed, carried))]
        if self.kind == "GRU":
            (x_z, x_r, x_h), (h_z, h_r, h_h) = self._gates(fed, 3), self._gates(carried, 3)
            z, r = self._activate(0, g.Add(x_z, h_z)), self._activate(0, g.Add(x_r, h_r))
            if self.attrs["linear_before_reset"]:
                reset = g.Mul(r, h_h)
            else:
                weights, bias = self._gates(self.recurrence, 3)[2], self._gates(self.hidden_bias, 3)[2]
                reset = g.Add(g.MatMul(g.Mul(r, h), weights), bias)
            candidate = self._activate(1, g.Add(x_h, reset))
            return [g.Add(candidate, g.Mul(z, g.Sub(h, candidate)))]
        i, o, f, candidate = self._gates(g.Add(fed, carried), 4)
        c = g.Add(g.Mul(self._gate(f, 2, c), c), g.Mul(self._gate(i, 0, c), self._activate(1, candidate)))
        return [g.Mul(self._gate(o, 1, c), g.add(self.activations[2], [c], {})[0]), c]

    def _gates(self, x: ir.Value, count: int) -> Sequence[ir.Value]:
        return self.g.add("Split", [x, [self.hidden] * count], {"axis": -1}, count)

    def _gate(self, x: ir.Value, peephole: int, c: ir.Value | None) -> ir.Value:
        return self._activate(
            0, self.g.Add(x, self.g.Mul(c, self.peepholes[peephole])) if self.peepholes else x
        )

    def _activate(self, which: int, x: ir.Value) -> ir.Value:
        limit = self.attrs.get("clip")
        return self.g.add(self.activations[which], [self.g.Clip(x, -limit, limit) if limit else x], {})[0]
