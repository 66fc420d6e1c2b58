"""Stream through each target in turn, and print a line of JSON for each.

    python -m tests.benchmarks.streaming page sse chainlit --runs 100

A peer is installed on first use, into BENCH_PEERS. docs/performance.md gives the method.
"""

import argparse
import asyncio
import json

from tests.benchmarks.streaming import load, meters, targets
from tests.benchmarks.streaming.clients import CLIENTS
from tests.benchmarks.streaming.tokens import SHAPES


async def bench(name, target, runs, options):
    async with meters.session(target) as http:
        clients = await load.warm_clients(CLIENTS[name], http, target, runs)
        return await load.measure(
            target, clients, options.tokens, options.rate, options.shape, options.starts
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=CLIENTS)
    parser.add_argument("--runs", type=int, nargs="+", default=[100], help="at once")
    parser.add_argument("--tokens", type=int, default=500, help="at most 20,000")
    parser.add_argument("--rate", type=int, default=50, help="tokens a second in each run")
    parser.add_argument("--starts", type=int, default=load.STARTS_PER_SECOND, help="a second")
    parser.add_argument("--shape", choices=SHAPES, default="prose")
    parser.add_argument("--workers", type=int, default=0, help="use PostgreSQL and Redis")
    options = parser.parse_args()
    for runs in options.runs:
        for name in options.targets:
            people = runs + load.WARM_UP_RUNS
            with targets.started(name, people=people, workers=options.workers) as target:
                figures = asyncio.run(bench(name, target, runs, options))
            print(json.dumps({"target": name, "runs": runs, **figures}), flush=True)


main()
