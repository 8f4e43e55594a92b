import subprocess

import pytest

import rknn_sobel as rs
from rknn_sobel.support import files, templates, toolchain

AWKWARD = 'a"b\\ */ /* ??/\n#error é1 %s\\'


def test_text_stays_text_in_c(tmp_path):
    comment, literal = templates.comment(AWKWARD), templates.c_string(AWKWARD)
    source = tmp_path / "main.c"
    source.write_text(f"#include <stdio.h>\n/* {comment} */\n// {comment}\nint main() {{ puts({literal}); }}")
    toolchain.cc(["-O2", "-trigraphs", source, "-o", tmp_path / "main"])
    assert subprocess.run([tmp_path / "main"], capture_output=True).stdout.decode() == AWKWARD + "\n"


def test_a_compiler_error_is_one_line_with_its_log(tmp_path):
    (tmp_path / "bad.c").write_text("int f(void) { return missing; }")
    with pytest.raises(rs.BuildError, match=r"^the compiler failed: .*missing.* The full log is .*\.log\.$"):
        toolchain.cc(["-c", tmp_path / "bad.c", "-o", tmp_path / "bad.o"])


def test_a_failed_write_keeps_the_old_file(tmp_path):
    target = tmp_path / "out.txt"
    files.write_bytes(target, b"old")
    with pytest.raises(KeyboardInterrupt), files.atomic_path(target) as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.txt", "old")]


@pytest.mark.parametrize("below", ["a.png", "deeper/a.png"])
def test_a_file_in_a_folders_place_is_named(tmp_path, below):
    (tmp_path / "taken").touch()
    with pytest.raises(rs.InputError, match="taken is a file, not a folder"):
        files.write_bytes(tmp_path / "taken" / below, b"")
