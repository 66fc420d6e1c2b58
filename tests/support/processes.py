"""The product as real processes, on the test's own database, for signals and restarts."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.runs import until
from tests.support.services import free_port

ROOT = Path(__file__).parents[2]


class Process:
    """`manage.py COMMAND`, started in `folder`, from which it also loads agents."""

    def __init__(self, command, folder, env):
        self.command = [sys.executable, str(ROOT / "manage.py"), *command]
        self.folder = folder
        own = {"DJANGO_SETTINGS_MODULE": "config.settings", "PYTHONDONTWRITEBYTECODE": ""}
        self.env = os.environ | own | env
        self.log = folder / f"process-{id(self)}.log"
        self.popen = None

    @property
    def output(self):
        return self.log.read_text()

    def spawn(self, **env):
        self.env |= env
        with self.log.open("w") as log:
            self.popen = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        return self

    def ready(self):
        until(lambda: "Countersign is" in self.output or not self.alive, lambda: self.output)
        assert "Countersign is" in self.output, self.output
        return self

    def start(self, **env):
        return self.spawn(**env).ready()

    @property
    def alive(self):
        return self.popen.poll() is None

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self):
        return self.popen.wait(timeout=60)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()

    def restart(self, **env):
        """After SIGKILL."""
        self.kill()
        return self.start(**env)


class Server(Process):
    def __init__(self, folder, env, options=()):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(["serve", "--port", str(self.port), *options], folder, env)
