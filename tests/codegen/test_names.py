from rknn_sobel.codegen.dialects import ASCEND_KERNEL, OPENCL
from rknn_sobel.codegen.names import Names


def test_each_name_is_new_and_an_identifier():
    names = Names(OPENCL, "zero")
    wanted = ["x", "x", "x_2", "zero", "größe", "2;", None]
    assert [names.new(name) for name in wanted] == ["x", "x_2", "x_2_2", "zero_2", "gre", "value", "value_2"]


def test_each_dialect_keeps_its_own_words():
    wanted = ["float4", "class", "for", "rs_keep"]
    assert list(map(Names(OPENCL).new, wanted)) == ["my_float4_", "class", "my_for_", "my_rs_keep_"]
    assert list(map(Names(ASCEND_KERNEL).new, wanted)) == ["float4", "my_class", "my_for", "rs_keep"]
