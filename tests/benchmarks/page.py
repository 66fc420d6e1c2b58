"""Times the chat page: opening it, drawing frames, and a long answer in Chromium.

Run `python -m tests.benchmarks.page [views] [frames] [browser]`.
"""

# ruff: noqa: E402  (models need Django set up)

import json
import os
import statistics
import sys
import time
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"
django.setup()

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from playwright.sync_api import sync_playwright

from runs.live.frames import Framer
from runs.live.partials import Audience
from runs.log.events import Event
from tests.support import chat
from tests.support.answers import SHAPES, tokens
from tests.support.browser import launch, sign_in
from tests.support.processes import Server
from tests.support.provider import Hold, Provider, say
from tests.support.runs import state_of
from tests.support.stage import Stage, long_conversation

STREAMED_BYTES = 100_000
CHUNK = 500  # characters, 50 times a second


def time_get(client, label, path):
    client.get(path)  # loads templates and lexers
    times = []
    cpu_started = time.process_time()
    for _ in range(7):
        with CaptureQueriesContext(connection) as queries:
            started = time.perf_counter()
            response = client.get(path)
            times.append(1000 * (time.perf_counter() - started))
        assert response.status_code == 200
    size = len(response.content) // 1000
    cpu = 1000 * (time.process_time() - cpu_started) / len(times)
    timing = f"{statistics.median(times):6.1f} ms ({cpu:.0f} of CPU)"
    print(f"{label:42} {timing} {len(queries):3} queries {size:5} KB")


def views(user):
    client = Client(SERVER_NAME="localhost")
    client.force_login(user)
    answer = "".join(tokens("mixed", 500)).replace("value", "value{}")
    for turns in (1, 20, 1000):
        stage = long_conversation(user, turns, answer)
        time_get(client, f"open {turns} turns of 500 tokens", stage.path)
    time_get(client, "export them", f"{stage.path}export/")
    time_get(client, "search them for an absent word", "/c/?q=absent")
    with transaction.atomic():
        stage = Stage(user).begin(*tokens("mixed", 10_000))
    time_get(client, "open a run of 10,000 events in mid-answer", stage.path)
    time_get(client, "open it once it has finished", stage.finish().path)


def frames(user):
    print("One token a frame:")
    for shape in SHAPES:
        for amount in (500, 20_000):
            stage = Stage(user).begin()
            framer = Framer(state_of(stage), 1, Audience.OWNER)
            texts = tokens(shape, amount)
            log = [("message.delta", {"text": text}) for text in texts]
            log.append(("message.completed", {"text": "".join(texts), "status": "completed"}))
            events = [
                Event(stage.id, seq, kind, timezone.now(), data | {"message_id": stage.message_id})
                for seq, (kind, data) in enumerate(log, stage.seq + 1)
            ]
            started = time.process_time()
            size = sum(len(framer.advance([event]).text.encode()) for event in events)
            cpu = 1e6 * (time.process_time() - started) / amount
            print(f"{shape:10} {amount:6} tokens {cpu:5.0f} µs {size / amount:5.0f} bytes a token")


def browser(user):
    provider = Provider()
    folder = Path(settings.COUNTERSIGN_DATA_DIR)
    (folder / "bot.py").write_text("from pydantic_ai import Agent\nagent = Agent(name='bot')")
    env = {
        "COUNTERSIGN_AGENTS": "bot:agent",
        "COUNTERSIGN_MODEL": "openai-chat:test",
        "COUNTERSIGN_MAX_ACTIVE_RUNS": "100",
        "OPENAI_BASE_URL": provider.url,
    }
    server = Server(folder, env).start()
    try:
        with sync_playwright() as playwright:
            chromium = launch(playwright)
            for shape in SHAPES:
                context = chromium.new_context(base_url=server.url)
                sign_in(context, server.url, user)
                stream(chromium, context.new_page(), provider, shape)
                context.close()
    finally:
        server.stop()


def stream(chromium, page, provider, shape):
    text = "".join(tokens(shape, 40_000)).encode()[:STREAMED_BYTES].decode(errors="ignore")
    go = Hold()
    steps = [step for at in range(0, len(text), CHUNK) for step in (text[at : at + CHUNK], 0.02)]
    provider.script(say(go, *steps))
    page.goto("/")
    chat.send(page, "Go.")
    chat.expect_status(page, "running")
    chromium.start_tracing(page=page, categories=["toplevel"])
    go.set()
    while not page.evaluate("document.getElementById('stop').hidden"):
        page.wait_for_timeout(500)
    page.wait_for_timeout(1000)
    trace = json.loads(chromium.stop_tracing())["traceEvents"]
    main = {
        (e["pid"], e["tid"]) for e in trace if e.get("args", {}).get("name") == "CrRendererMain"
    }
    tasks = [e for e in trace if e["name"].endswith("RunTask") and (e["pid"], e["tid"]) in main]
    wall, cpu = (max(task.get(clock, 0) for task in tasks) / 1000 for clock in ("dur", "tdur"))
    print(f"100 KB of {shape:10} longest task {wall:5.0f} ms ({cpu:.0f} ms of CPU)")


if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    member = User.objects.create_user("member")
    for part in (views, frames, browser):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(member)
