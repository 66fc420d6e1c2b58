"""Times the GET routes and the commands, on a small site and on a large one, slowest first.

Run `python -m tests.benchmarks.everything`. The viewer is an admin who owns a tenth of the runs.
"""

# ruff: noqa: E402  (models need Django set up)

import os
import re
import subprocess
import sys
import time
from statistics import median

import django
import httpx2

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.urls import URLResolver, get_resolver

from runs.api.tokens import create_token
from runs.audit.tally import tally_log
from runs.study.models import Note
from tests.audit import history
from tests.support.browser import session_cookie
from tests.support.processes import ROOT, Server
from tests.support.runs import pending, start, wait_for

SIZES = (100, 20_000)
COMMANDS = ["adduser NEW", "resetlink admin", "token admin", "publickey", "verify"]
COMMANDS += ["export FOLDER/NEW.jsonl", "backup FOLDER/NEW", "prune --days 1"]


def routes(patterns, prefix="/"):
    for pattern in patterns:
        path = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, path)
        else:
            yield path


@transaction.atomic
def add_runs(count, people):
    for number in range(count):
        with history.running(people[number % len(people)], f"Question {number}", "study") as log:
            if number % 5 == 0:
                history.act(log, people[1], "refund")
            history.say(log, *["Some words of an answer. "] * 12)
            history.complete(log)


def example_ids(admin):
    """A value for each parameter in a route, from real runs of the study coach."""
    waiting = wait_for(start(admin, "What is SSE?", "study"), "waiting")
    (approval,) = pending(waiting)
    return {
        "run_id": waiting.id,
        "conversation_id": waiting.conversation_id,
        "approval_id": approval.id,
        "call_id": approval.plan.call_id,
        "note_id": Note.objects.first().id,
        "user_id": admin.id,
        "seq": 1,
    }


def time_routes(client, ids):
    for route in sorted(set(routes(get_resolver().url_patterns))):
        path = re.sub(r"<(?:\w+:)?(\w+)>", lambda name: str(ids.get(name[1], name[0])), route)
        if "<" in path or path.endswith("/stream"):
            continue
        answers = [client.get(path) for _ in range(3)]
        if answers[0].status_code == 200:
            yield f"GET {route}", median(answer.elapsed.total_seconds() for answer in answers)


def time_commands(size):
    for command in COMMANDS:
        words = command.replace("NEW", f"new{size}")
        words = words.replace("FOLDER", str(settings.COUNTERSIGN_DATA_DIR)).split()
        began = time.perf_counter()
        env = os.environ | {"DJANGO_SETTINGS_MODULE": "config.settings"}
        subprocess.run(
            [sys.executable, ROOT / "manage.py", *words],
            env=env,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        yield command, time.perf_counter() - began


def main():
    server = Server(settings.COUNTERSIGN_DATA_DIR, {}).start()
    try:
        admin = User.objects.create_superuser("admin")
        people = [admin, *(User.objects.create_user(f"member{number}") for number in range(9))]
        ids = example_ids(admin)
        client = httpx2.Client(
            base_url=server.url,
            headers={"Authorization": f"Bearer {create_token(admin, 'benchmark')}"},
            cookies={settings.SESSION_COOKIE_NAME: session_cookie(admin)},
            timeout=120,
        )
        timings = []
        for had, size in zip((0, *SIZES), SIZES, strict=False):
            for _ in range((size - had) // 100):
                add_runs(100, people)
            tally_log()
            timings.append(dict([*time_routes(client, ids), *time_commands(size)]))
    finally:
        server.kill()
    small, large = timings
    print(f"ms with {SIZES[0]:,} and with {SIZES[1]:,} runs")
    for name in sorted(large, key=large.get, reverse=True):
        print(f"{small.get(name, 0) * 1000:7.0f} {large[name] * 1000:7.0f}  {name}")


if __name__ == "__main__":
    main()
