import pytest

from rknn_sobel import api
from rknn_sobel.rknn import converter
from tests.model.models import SPECS


@pytest.fixture
def convert(toolkit, tmp_path):
    """``converter.convert`` into model.rknn, with the built-in specs and the tests' own at hand."""

    def convert(model, *ops, **options):
        spare = [*api.builtin_ops().values(), *SPECS]
        return converter.convert(
            model, tmp_path / "model.rknn", ops, spare_ops=spare, toolkit=toolkit, **options
        )

    return convert
