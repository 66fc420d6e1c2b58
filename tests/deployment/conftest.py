import pytest
from django.db import connection

from runs.worker.cluster import enqueuing
from tests.deployment import bot, invariants
from tests.deployment.cluster import Cluster
from tests.support.services import Redis


@pytest.fixture
def cluster(transactional_db, tmp_path, postgres, provider, use_agent):
    use_agent(bot.agent)
    with Redis() as redis, enqueuing(), invariants.watching_writers():
        running = Cluster(tmp_path, postgres, redis, takeover=3)
        yield running
        running.close()
        connection.close()
        connection.close_pool()
