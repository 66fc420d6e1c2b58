"""Run in the site's own environment: stores runs of 10,000 events, and prints their ids."""

import json
from uuid import uuid4

import django

django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.db import transaction  # noqa: E402

from runs.actions import start_run  # noqa: E402
from runs.log import events  # noqa: E402
from runs.log.append import locked  # noqa: E402
from runs.worker import claims, endings, heartbeats  # noqa: E402


@transaction.atomic
def store(*, finished):
    run = start_run(actor=User.objects.get(username="member0"), agent="bench", prompt="Long.")
    worker = uuid4()
    heartbeats.beat(worker, {})  # so that the server's worker leaves the open one alone
    claims.take(str(run.id), worker)
    with locked(run.id) as log:
        log.append(events.MessageStarted(message_id="m"))
        for number in range(10_000):
            text = f"**word{number}** " if number % 40 else "\n\n"
            log.append(events.MessageDelta(message_id="m", text=text))
        if finished:
            endings.close_message(log, "completed")
            claims.release(log, endings.complete)
    return {"id": str(run.id), "conversation": str(run.conversation_id)}


print(json.dumps({"finished": store(finished=True), "streaming": store(finished=False)}))
