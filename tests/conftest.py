import os

import pytest

from rknn_sobel.errors import ToolMissingError


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the long sweeps")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(scope="session")
def toolkit():
    """Rockchip's converter, started once. CI installs it, so there its absence is a failure."""
    from rknn_sobel.rknn import converter

    try:
        python = converter.find_toolkit()
    except ToolMissingError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    with converter.Toolkit(python) as running:
        yield running
