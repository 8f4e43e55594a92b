import pytest

from tests.rknn.bundle.common import make_bundle


@pytest.fixture
def bundle(tmp_path):
    """Its path has what a shell or a format string would trip over."""
    return make_bundle(tmp_path / "my bündle %s")
