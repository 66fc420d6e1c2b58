"""Many runs at once against one target."""

import asyncio
import random
import sys
import time
from collections import Counter

from tests.benchmarks.streaming import meters
from tests.benchmarks.streaming.meters import CountingSocket, percentile_ms
from tests.benchmarks.streaming.tokens import Tally

STARTS_PER_SECOND = 40  # at scattered moments, so that tokens do not arrive in lockstep
WARM_UP_RUNS = 4
SECONDS_PER_RUN = 600  # 20,000 tokens take 400


async def drive(clients, prompt, starts=STARTS_PER_SECOND):
    """A run that fails or times out keeps what it had received."""
    tallies, errors, scatter = [Tally() for _ in clients], Counter(), random.Random(0)

    async def one(client, tally):
        try:
            async with asyncio.timeout(SECONDS_PER_RUN):
                await asyncio.sleep(scatter.uniform(0, (len(clients) - 1) / starts))
                await client.run(prompt, tally)
        except Exception as error:
            errors[repr(error)[:200]] += 1

    await asyncio.gather(*map(one, clients, tallies))
    return tallies, errors


async def warm_clients(kind, http, target, number):
    """The target needs WARM_UP_RUNS more people than `number`."""
    clients = [kind(http, target, index) for index in range(number + WARM_UP_RUNS)]
    for start in range(0, len(clients), 20):
        await asyncio.gather(*(client.prepare() for client in clients[start : start + 20]))
    _, errors = await drive(clients[number:], "tokens=100 rate=200")
    if errors:
        sys.exit(f"The warm-up failed: {dict(errors)}")
    return clients[:number]


async def measure(target, clients, tokens=500, rate=50, shape="prose", starts=STARTS_PER_SECOND):
    peak_rss = meters.rss_mb(target)
    CountingSocket.received = 0
    before = {role: meters.cpu_seconds(pid) for role, pid in target.pids.items()}
    began, own_before, busy_before = (
        time.monotonic(),
        time.process_time(),
        meters.machine_busy_seconds(),
    )

    prompt = f"tokens={tokens} rate={rate} shape={shape}"
    load = asyncio.create_task(drive(clients, prompt, starts))
    while not load.done():
        await asyncio.wait([load], timeout=1)
        peak_rss = max(peak_rss, await asyncio.to_thread(meters.rss_mb, target))

    wall = time.monotonic() - began
    cpu = {role: meters.cpu_seconds(pid) - before[role] for role, pid in target.pids.items()}
    harness = cpu.pop("model") + time.process_time() - own_before
    unrelated = meters.machine_busy_seconds() - busy_before - harness - sum(cpu.values())
    tallies, errors = load.result()
    delivered = sum(len(tally.seen) for tally in tallies)
    delays = [delay for tally in tallies for delay in tally.latencies_us]

    def per_token(amount):
        return round(amount / max(delivered, 1), 1)

    return {
        "cpu_us_per_token": per_token(sum(cpu.values()) * 1e6),
        "by_role": {role: per_token(seconds * 1e6) for role, seconds in cpu.items()},
        "p50_ms": percentile_ms(delays, 50),
        "p99_ms": percentile_ms(delays, 99),
        "first_token_ms": percentile_ms([t.first_token_us for t in tallies if t.seen], 50),
        "updates_per_s": round(sum(t.updates for t in tallies) / len(clients) / (tokens / rate), 1),
        "bytes_per_token": per_token(CountingSocket.received),
        "rss_mb": peak_rss,
        "missing": len(clients) * tokens - delivered,
        "doubled_or_misplaced": sum(t.duplicates + t.out_of_order for t in tallies),
        "errors": errors,
        "wall_s": round(wall, 1),
        "unrelated_cores": round(max(0, unrelated) / wall, 2),
    }
