import pytest

from runs.log import signing
from tests.audit.history import refunded


@pytest.fixture
def run(owner, reviewer):
    return refunded(owner, reviewer)


@pytest.fixture
def staff(client, auditor):
    client.force_login(auditor)
    return client


@pytest.fixture
def keys(settings, tmp_path):
    """A key folder of the test's own. `keys.restart()` makes the process read it afresh."""

    class Keys:
        folder = tmp_path / "keys"

        def restart(self):
            signing._private_key.cache_clear()
            signing.public_key.cache_clear()

    settings.COUNTERSIGN_DATA_DIR = tmp_path
    Keys().restart()
    yield Keys()
    Keys().restart()
