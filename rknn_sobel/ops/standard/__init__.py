"""ONNX's operators as NumPy functions of any dtype. The specs that ``deploy`` generates call them.

A function has its operator's name in snake case. Its keyword-only parameters are the operator's attributes,
the inputs that must be constants (by ONNX's name in lower case), and ``result_shape`` and ``result_dtype``.
An index that is out of range is clamped.
"""
