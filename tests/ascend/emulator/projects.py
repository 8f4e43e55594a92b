"""Projects for the emulator's tests: one host, with a kernel that packs many cases into one build."""

from pathlib import Path

SOURCES = Path(__file__).with_name("sources")


def source(name):
    return (SOURCES / name).read_text()


def write_project(folder, kernel, host=None):
    for name, text in [("op_host", host or source("host.cpp")), ("op_kernel", kernel)]:
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "probe.cpp").write_text(text)
    return folder
