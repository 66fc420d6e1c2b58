"""Starts the model server and one target on loopback, with default settings and no telemetry."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import sleep

from tests.support.services import Postgres, Redis, free_port

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
PEERS = Path(os.environ.get("BENCH_PEERS", Path(tempfile.gettempdir()) / "countersign-peers"))


@dataclass
class Target:
    folder: Path
    stack: ExitStack
    env: dict
    port: int = field(default_factory=free_port)
    pids: dict = field(default_factory=dict)  # by role; all but "model" are charged to the target
    people: list = field(default_factory=list)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def launch(self, role, *command, port=None):
        """Returns when the port answers, or else when the process has said that it is ready."""
        log = self.folder / f"{role}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=file, stderr=file
            )
        self.stack.callback(_end, process, log)
        self.pids[role] = process.pid
        while not (_answers(port) if port else "Countersign is" in log.read_text()):
            if process.poll() is not None:
                sys.exit(log.read_text())
            sleep(0.1)

    def run_module(self, name, *arguments):
        command = [sys.executable, "-m", f"{__package__}.{name}", *arguments]
        return json.loads(subprocess.check_output(command, env=self.env))

    def use(self, role, service):
        self.pids[role] = self.stack.enter_context(service).popen.pid
        return service


def _answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def _end(process, log):
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
    if "Traceback" in log.read_text():
        print(log.read_text()[-3000:], file=sys.stderr)


@contextmanager
def started(name, *, people=1, workers=0):
    """`workers` above zero gives Countersign PostgreSQL, Redis, and that many separate workers."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model_port = free_port()
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(ROOT),
            "OPENAI_BASE_URL": f"http://127.0.0.1:{model_port}/v1",
            "OPENAI_API_KEY": "unused",
            "NODE_ENV": "production",
            "DO_NOT_TRACK": "1",
            "OTEL_SDK_DISABLED": "true",
            "TRACELOOP_TELEMETRY": "false",
        }
        target = Target(folder, stack, env)
        target.launch(
            "model",
            sys.executable,
            "-m",
            f"{__package__}.model_server",
            str(model_port),
            port=model_port,
        )
        if name == "chainlit":
            _start_chainlit(target)
        elif name == "node-ai":
            _start_node(target)
        else:
            _start_countersign(target, people, workers)
        yield target


def _start_countersign(target, people, workers):
    target.env |= {
        "DJANGO_SETTINGS_MODULE": "config.settings",
        "COUNTERSIGN_DATA_DIR": str(target.folder / "data"),
        "COUNTERSIGN_AGENTS": f"{__package__}.bench_agent:agent",
        "COUNTERSIGN_MODEL": "openai-chat:bench",
    }
    if workers:
        target.env["DATABASE_URL"] = target.use("postgres", Postgres(as_deployed=True)).url()
        target.env["REDIS_URL"] = target.use("redis", Redis()).url
    manage = [sys.executable, str(ROOT / "manage.py")]
    target.launch("web", *manage, "serve", "--port", str(target.port), *["--no-worker"][:workers])
    for number in range(1, workers + 1):
        target.launch(f"worker{number}", *manage, "worker")
    target.people = target.run_module("people", str(people))


def _start_chainlit(target):
    venv, source = PEERS / "chainlit", HERE / "peers/chainlit"
    if not (venv / "bin/chainlit").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run(
            [venv / "bin/pip", "install", "-qr", source / "requirements.txt"], check=True
        )
    shutil.copy(source / "app.py", target.folder)
    del target.env["PYTHONPATH"]
    options = ["--headless", "--host", "127.0.0.1", "--port", str(target.port)]
    target.launch("web", venv / "bin/chainlit", "run", "app.py", *options, port=target.port)


def _start_node(target):
    folder = PEERS / "node-ai"
    if not (folder / "node_modules").exists():
        shutil.copytree(HERE / "peers/node-ai", folder, dirs_exist_ok=True)
        subprocess.run(["npm", "install", "--prefix", folder], check=True, stdout=sys.stderr)
    target.env["REDIS_URL"] = target.use("redis", Redis()).url
    target.launch("web", "node", folder / "server.mjs", str(target.port), port=target.port)
