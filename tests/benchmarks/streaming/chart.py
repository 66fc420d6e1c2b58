"""Draws the median CPU per token of each target, from the benchmark's lines of JSON.

python -m tests.benchmarks.streaming.chart < results.jsonl > docs/cpu-per-token.svg
"""

import json
import sys
from collections import defaultdict
from statistics import median

LABELS = {
    "sse": "Countersign, SSE",
    "page": "Countersign, page",
    "new-page": "Countersign, new page",
    "chainlit": "Chainlit",
    "node-ai": "AI SDK on Node",
}
LEFT, BAR_WIDTH, ROW = 170, 380, 32

repeats = defaultdict(list)
for result in map(json.loads, sys.stdin):
    repeats[result["target"]].append(result["cpu_us_per_token"])
medians = {name: median(repeats[name]) for name in LABELS if name in repeats}

height = ROW * len(medians) + 52
print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 620 {height}" width="620"')
print('  role="img" font-family="system-ui, sans-serif" font-size="14" fill="#1f2328">')
print('<rect width="100%" height="100%" rx="6" fill="#fff"/>')
print('<text x="12" y="26" font-weight="600">CPU per token in µs (less is better)</text>')
for row, (name, cost) in enumerate(medians.items()):
    top, width = 42 + row * ROW, round(BAR_WIDTH * cost / max(medians.values()))
    colour = "#3b5bdb" if LABELS[name].startswith("Countersign") else "#adb5bd"
    print(f'<text x="12" y="{top + 16}">{LABELS[name]}</text>')
    print(f'<rect x="{LEFT}" y="{top}" width="{width}" height="22" rx="3" fill="{colour}"/>')
    print(f'<text x="{LEFT + width + 8}" y="{top + 16}">{cost:.0f}</text>')
print("</svg>")
