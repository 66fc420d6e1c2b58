"""The product's own settings, on a throw-away data folder."""

import atexit
import os
import shutil
import tempfile

from tests.support.services import free_port

_folder = tempfile.mkdtemp(prefix="countersign-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

# A developer's own settings must never point the tests at real data or a real provider.
for _name in list(os.environ):
    if _name.startswith(("COUNTERSIGN_", "OPENAI_", "ANTHROPIC_", "DATABASE_", "REDIS_", "EMAIL_")):
        del os.environ[_name]
os.environ["COUNTERSIGN_DATA_DIR"] = _folder
if os.environ.get("TEST_DATABASE") == "postgresql":  # conftest.py starts it on this port
    os.environ["DATABASE_URL"] = f"postgresql://tests@127.0.0.1:{free_port()}/countersign"

from config.settings import *  # noqa: E402, F403
from config.settings import DATABASES  # noqa: E402

# The database that `serve` would open, so that threads and server processes share it.
DATABASES["default"]["TEST"] = {"NAME": str(DATABASES["default"]["NAME"])}
PASSWORD_HASHERS = [
    "django.contrib.auth.hashers.MD5PasswordHasher",
    "django.contrib.auth.hashers.PBKDF2PasswordHasher",
]
