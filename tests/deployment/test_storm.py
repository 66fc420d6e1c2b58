"""STORM_RUNS, STORM_FAULTS and STORM_SEED make this as long as you like."""

import asyncio
import os

from django.db import connection

from runs.api.tokens import create_token
from runs.log.parts import MessagePart
from runs.models import Event
from tests.deployment.invariants import violations
from tests.deployment.storm import ANSWER, Storm, model


def test_faults_lose_and_double_nothing(cluster, provider, owner, reviewer):
    provider.script(model)
    cluster.start(webs=2, workers=2)
    tokens = {"owner": create_token(owner, "storm"), "reviewer": create_token(reviewer, "storm")}
    storm = Storm(cluster, tokens, seed=int(os.environ.get("STORM_SEED", 1)))
    connection.close()
    connection.close_pool()  # PostgreSQL is about to be restarted under it
    asyncio.run(
        storm.run(int(os.environ.get("STORM_RUNS", 40)), int(os.environ.get("STORM_FAULTS", 6)))
    )

    found = violations(cluster.effects(), storm.clients) + storm.server_errors
    assert not found, "\n".join(found)
    assert all(process.alive for process in cluster.webs + cluster.workers)
    answers = {
        c.state.all(MessagePart)[-1].text for c in storm.clients if c.state.status == "completed"
    }
    assert answers == {"".join(ANSWER)}
    counts = {
        "runs": len(storm.clients),
        "events": Event.objects.count(),
        "effects": len(cluster.effects()),
        "takeovers": Event.objects.filter(data__contains="recovered").count(),
        "unknown outcomes": Event.objects.filter(type="tool.unknown").count(),
        "failures": Event.objects.filter(type="run.failed").count(),
    }
    print(counts, dict(storm.faults))
