"""Runtimes and models are judged by their bytes, so these tests make files with just the telling ones."""

import dataclasses
import struct

import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import board, standin
from rknn_sobel.rknn.board import machine

AARCH64, ARMHF, X86_64, RISCV = 183, 40, 62, 243
MARKS = b"libc.so.6\0rknn_init\0rknn_register_custom_ops\0librknnrt version: 2.3.2 (abc)\0"


def elf(cpu, marks=MARKS):
    return b"\x7fELF\2\1".ljust(18, b"\0") + struct.pack("<H", cpu).ljust(46, b"\0") + marks


def rknn(graph):
    return b"RKNN".ljust(16, b"\0") + struct.pack("<Q", len(graph)) + graph


def text(value):
    return struct.pack("<I", len(value)) + value + b"\0"


@pytest.fixture
def file(tmp_path):
    def write(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return write


def test_a_runtimes_architecture_and_version(file):
    info = board.inspect_runtime(file(elf(AARCH64)))
    assert (info.arch, str(info)) == ("aarch64", "librknnrt 2.3.2")
    assert board.runtime_arch(standin.library("armhf")) == "armhf"
    assert board.inspect_runtime(standin.library()).is_standin


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"<html>" * 20, "is not a shared library"),
        (elf(AARCH64, b"libc.so.6\0"), "not an RKNN runtime"),
        (elf(X86_64), "is built for x86_64"),
        (elf(RISCV), "is built for RISC-V"),
        (elf(ARMHF, MARKS.replace(b".so.6", b".so.0")), "Android or uClibc"),
        (elf(ARMHF, MARKS.replace(b"custom", b"")), "no custom ops"),
    ],
)
def test_a_file_that_is_no_usable_runtime(file, data, cause):
    with pytest.raises(rs.InputError, match=f"file: .*{cause}.*Name the Linux librknnrt.so"):
        board.inspect_runtime(file(data))


@pytest.mark.parametrize("arch", ["aarch64", "armhf"])
def test_a_runtime_that_is_cut_short(file, arch):
    with pytest.raises(rs.InputError, match="cut short"):
        board.inspect_runtime(file(standin.library(arch).read_bytes()[:-1]))


@pytest.mark.parametrize("inspect", [board.inspect_runtime, board.inspect_model])
def test_a_missing_file_and_a_folder(tmp_path, inspect):
    with pytest.raises(rs.InputError, match="absent: cannot be read"):
        inspect(tmp_path / "absent")
    with pytest.raises(rs.InputError, match="is not a file"):
        inspect(tmp_path)


def test_a_models_platform_and_custom_ops():
    names = [b"cstB:b0", b"cstB", b"cstA:a0", b"cstA:a1", b"cstA", b"cstTensor:0", b"Conv:c", b"Conv"]
    model = rknn(b"".join(map(text, names))) + b'{"target_platform":["RK3576"]}'
    assert board.inspect_model(model) == board.ModelInfo("rk3576", ("cstB", "cstA"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\x08\x07onnx", "not a .rknn model"),
        (b"RKNN", "cut short"),
        (rknn(b"12")[:-1], "cut short"),
    ],
)
def test_a_file_that_is_no_model(file, data, cause):
    with pytest.raises(rs.InputError, match=cause):
        board.inspect_model(file(data))


class TestChoosingAMachine:
    @pytest.fixture
    def runtime(self, file):
        return board.inspect_runtime(file(elf(AARCH64)))

    @pytest.mark.parametrize("npu", [False, True])
    def test_an_arm_machine_runs_it_directly(self, runtime, monkeypatch, npu):
        monkeypatch.setattr(machine.toolchain, "resolve_arch", lambda: "aarch64")
        monkeypatch.setattr(machine, "has_npu", lambda: npu)
        assert board.choose_machine(runtime) == board.Machine("aarch64", mock_npu=not npu)

    def test_a_board_refuses_the_other_architecture(self, runtime, monkeypatch):
        monkeypatch.setattr(machine.toolchain, "resolve_arch", lambda: "armhf")
        monkeypatch.setattr(machine, "has_npu", lambda: True)
        with pytest.raises(rs.InputError, match="Name the armhf runtime"):
            board.choose_machine(runtime)

    def test_no_qemu(self, runtime, monkeypatch):
        monkeypatch.setenv("PATH", "/nowhere")
        with pytest.raises(rs.ToolMissingError, match="apt install qemu-user"):
            board.choose_machine(runtime)

    def test_no_cross_libraries(self, runtime, monkeypatch, tmp_path):
        guest = dataclasses.replace(machine.BOARD_ARCHES["aarch64"], sysroot=tmp_path)
        monkeypatch.setitem(machine.BOARD_ARCHES, "aarch64", guest)
        with pytest.raises(rs.ToolMissingError, match=r"install libc6-arm64-cross libstdc\+\+6-arm64-cross"):
            board.choose_machine(runtime)

    def test_the_variables_root_serves_only_its_own_architecture(self, runtime, monkeypatch, tmp_path):
        monkeypatch.setenv("RKNN_SOBEL_SYSROOT", str(tmp_path))
        with pytest.raises(rs.InputError, match=r"is not an aarch64 root.*make-arm64-root"):
            board.choose_machine(runtime)
        (tmp_path / "lib").mkdir()
        (tmp_path / "lib/ld-linux-aarch64.so.1").touch()
        assert board.choose_machine(runtime).root == tmp_path
        assert machine.find_root("armhf", needs_cxx=False) != tmp_path
        with pytest.raises(rs.ToolMissingError, match="no aarch64 Python"):
            board.run_python(["app.py"], runtime.path)
