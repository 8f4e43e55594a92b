"""A Gelu that an exporter has written out, with its factors in the one order that the converter fuses.

The factors are ``x``, ``0.5`` and ``Erf(x / sqrt(2)) + 1``. In another order Erf goes to the CPU.
"""

from __future__ import annotations

import math

import onnx_ir as ir

from rknn_sobel.model import graphs, inference
from rknn_sobel.model.graphs import inputs_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Mul", "the form of Gelu that the converter fuses for the NPU", When.ALWAYS)
def gelu_order(node: ir.Node, g: Builder) -> Replacement:
    for product, last in (node.inputs, node.inputs[::-1]):
        factors = _operands(product, "Mul")
        if _is_number(last, 0.5):
            continue  # it is in order
        for x in [last, *factors] if any(_is_number(each, 0.5) for each in factors) else []:
            if x is not None and any(_is_gate(each, x) for each in [last, *factors]):
                return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1)), 0.5)
    return None


def _operands(value: ir.Value | None, op_type: str) -> list[ir.Value]:
    node = None if value is None else value.producer()
    return inputs_of(node) if node is not None and (node.domain, node.op_type) == ("", op_type) else []


def _is_number(value: ir.Value | None, number: float) -> bool:
    array = inference.small_constant(value)
    return (
        array is not None and array.shape in ((), (1,)) and math.isclose(array.item(), number, rel_tol=1e-6)
    )


def _is_gate(value: ir.Value | None, x: ir.Value) -> bool:
    """Whether it is ``Erf(x / sqrt(2)) + 1``."""
    terms = _operands(value, "Add")
    arguments = [each for term in terms for each in _operands(term, "Erf")]
    if not arguments or not any(_is_number(term, 1) for term in terms) or not graphs.type_of(x).shape:
        return False
    quotient, product = _operands(arguments[0], "Div"), _operands(arguments[0], "Mul")
    if quotient:
        return quotient[0] is x and _is_number(quotient[1], math.sqrt(2))
    return x in product and any(_is_number(each, math.sqrt(0.5)) for each in product)
