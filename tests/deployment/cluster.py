"""Web and worker processes on the suite's PostgreSQL and a Redis of their own."""

import json
import shutil
from itertools import count
from pathlib import Path

from tests.support.processes import Process, Server


class Cluster:
    def __init__(self, folder, postgres, redis, takeover):
        self.folder, self.postgres, self.redis, self.takeover = folder, postgres, redis, takeover
        self.webs, self.workers = [], []
        self.env = {
            "REDIS_URL": redis.url,
            "COUNTERSIGN_AGENTS": "bot:agent",
            "COUNTERSIGN_MODEL": "openai-chat:test",
            "COUNTERSIGN_MAX_ACTIVE_RUNS": "1000",
        }
        self._names = count(1)
        shutil.copy(Path(__file__).with_name("bot.py"), folder)

    def start(self, *, webs=0, workers=0, **env):
        """Start that many more, all at once."""
        env = self.env | {"COUNTERSIGN_TAKEOVER_SECONDS": str(self.takeover)} | env
        new_webs = [Server(self.folder, env, ["--no-worker"]) for _ in range(webs)]
        new_workers = [Process(["worker"], self.folder, env) for _ in range(workers)]
        self.webs += new_webs
        self.workers += new_workers
        for process in new_webs + new_workers:
            self.spawn(process)
        for process in new_webs + new_workers:
            process.ready()

    def spawn(self, process):
        """Under a new name, by which the database tells who wrote an event."""
        process.spawn(PGAPPNAME=f"process {next(self._names)}")

    def effects(self):
        path = self.folder / "effects"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def close(self):
        for process in self.webs + self.workers:
            process.kill()
