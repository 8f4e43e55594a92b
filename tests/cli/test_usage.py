import pytest

from rknn_sobel.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["check", "--atr", "k=1"], "'--atr' (did you mean --attr?). See: rknn-sobel check --help"),
        (["check", "--bakend=cpu"], "(did you mean --backend?)"),
        (["check", "my ops.py:Blend"], "(did you mean --op 'my ops.py:Blend'?)"),
        (["doctor", "ops.py"], "'ops.py'. See: rknn-sobel doctor --help"),
    ],
)
def test_a_stray_argument_gets_the_likely_flag_and_its_commands_help(arguments, told, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert told in line
