import pytest


@pytest.fixture(autouse=True)
def _with_samples(sample_notes):
    """Every site has them."""
