import pytest

from rknn_sobel.rknn.board import Machine, failures

PREFIX = "E RKNN: [08:28:25.409] "


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (
            PREFIX + "Unsupport CPU op: GridSample in this librknnrt.so",
            "no GridSample of its own. Run rknn-sobel scan",
        ),
        (PREFIX + "This rknn model is for RK3566, but current platform is RK3588", "--platform"),
        (PREFIX + "Meet unsupported target type: 0x46495247", "newer librknnrt.so"),
        (PREFIX + "Op: cstA:a has no custom delegate!", "it logged no cause"),
        (PREFIX + "something \x1b new!", "something  new. Convert the model again"),
        (PREFIX + "Failed to initialize the OpenCL runtime. ", "make-arm64-root.sh"),
        ("terminate called after throwing", "its last line was 'terminate called after throwing'"),
        ("cstA:a: the node has 2 inputs. Give it 1.\nchatter", "model: cstA:a: the node has 2 inputs"),
        ("cstA: there is no Python at /x. Set RKNN_SOBEL_PYTHON to one", "RKNN_SOBEL_SYSROOT"),
    ],
)
def test_the_log_decides_the_advice(tmp_path, line, advice):
    log = tmp_path / "log"
    log.write_text(f"W RKNN: [08:28:25.400] harmless\n{line}\nqemu: uncaught target signal 6\n")
    emulated = Machine("aarch64", True, tmp_path / "qemu", tmp_path)
    message = str(failures.explain("librknnrt 2.3.2", emulated, "model", None, -6, log))
    assert message.startswith("librknnrt 2.3.2 crashed (Aborted) while loading the model: ")
    assert advice in message
    assert message.endswith(f"The full log is {log}.")
