"""CPU, memory and bytes, as the kernel counts them. Linux only."""

import math
import socket
import time
from contextlib import suppress

import aiohttp
import psutil


class CountingSocket(socket.socket):
    """Counts the TCP payload received: headers and framing included, after compression."""

    received = 0

    def recv(self, *args):
        data = super().recv(*args)
        CountingSocket.received += len(data)
        return data


def session(target):
    connector = aiohttp.TCPConnector(
        limit=0, force_close=True, socket_factory=lambda info: CountingSocket(*info[:3])
    )
    jar = aiohttp.DummyCookieJar()
    return aiohttp.ClientSession(
        target.url, connector=connector, cookie_jar=jar, raise_for_status=True
    )


def _tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def cpu_seconds(pid):
    """User and system time of a process and its descendants, living or reaped."""
    total = 0.0
    for process in _tree(pid):
        with suppress(psutil.NoSuchProcess, OSError):
            times = process.cpu_times()
            # The id that clock_getcpuclockid(3) gives: nanoseconds, where /proc has 10 ms ticks.
            own = time.clock_gettime(~process.pid << 3 | 2)
            total += own + times.children_user + times.children_system
    return total


def rss_mb(target):
    total = 0
    for role, pid in target.pids.items():
        for process in _tree(pid) if role != "model" else []:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return round(total / 2**20)


def machine_busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq + times.steal


def percentile_ms(values_us, percent):
    if not values_us:
        return None
    return round(sorted(values_us)[math.ceil(len(values_us) * percent / 100) - 1] / 1000, 1)
