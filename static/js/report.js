// Counts what the live page had to cope with, and tells the server now and then. Numbers only.

const INTERVAL_MS = 30_000;
const LARGEST = 10_000; // the server refuses more

let report = {};
let timer;

// "reconnect_attempts", "reconnects", "gaps", "duplicates" or "dom_commits".
export function count(name) {
  note(name, (report[name] ?? 0) + 1);
}

// How many frames wait in the reorder buffer. The greatest depth is reported.
export function depth(frames) {
  note("buffer_depth", Math.max(report.buffer_depth ?? 0, frames));
}

function note(name, value) {
  report[name] = Math.min(value, LARGEST);
  timer ??= setTimeout(send, INTERVAL_MS);
}

async function send() {
  if (timer === undefined) return;
  clearTimeout(timer);
  const sent = report;
  report = {};
  timer = undefined;
  try {
    await fetch("/reports/", {
      method: "POST",
      keepalive: true,
      headers: JSON.parse(document.body.getAttribute("hx-headers")),
      body: new URLSearchParams(sent),
    });
  } catch {
    // An outage is when there is most to report, so keep the numbers for the next try.
    for (const [name, value] of Object.entries(sent)) {
      if (name === "buffer_depth") depth(value);
      else note(name, (report[name] ?? 0) + value);
    }
  }
}

addEventListener("pagehide", send);
