"""Two web processes and a worker act as one site."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
from django.db import connection
from playwright.sync_api import expect

from runs.api.tokens import create_token
from runs.log.parts import ApprovalPart
from tests.deployment.invariants import violations
from tests.support.browser import sign_in
from tests.support.processes import ROOT
from tests.support.provider import Hold, call, say
from tests.support.runs import messages, pending, start, wait_for
from tests.support.services import Nginx, free_port


def api(url, user):
    headers = {"Authorization": f"Bearer {create_token(user, 'test')}"}
    return httpx2.Client(base_url=f"{url}/api", headers=headers, timeout=30)


def paying(request):
    return call("pay", cents=5) if request["messages"][-1]["role"] == "user" else say("Over.")


def test_racing_decisions_and_stop_across_processes_have_one_winner(
    cluster, provider, owner, reviewer, second_reviewer
):
    provider.script(paying)
    cluster.start(webs=2, workers=1)
    first, second = (web.url for web in cluster.webs)
    approver, rejecter, stopper = (
        api(first, reviewer),
        api(second, second_reviewer),
        api(second, owner),
    )
    for round_number in range(20):
        run = start(owner)
        (approval,) = pending(wait_for(run, "waiting"))
        path, body = (
            f"/approvals/{approval.id}/decision",
            {"plan_hash": approval.plan_hash, "reason": "x"},
        )
        requests = [
            (approver, path, body | {"decision": "approve"}),
            (rejecter, path, body | {"decision": "reject"}),
            (stopper, f"/runs/{run.id}/cancel", None),
        ][: 2 + round_number % 2]
        with ThreadPoolExecutor(3) as pool:
            answers = list(pool.map(lambda r: r[0].post(r[1], json=r[2]).status_code, requests))
        assert set(answers) <= {200, 409}
        assert answers[:2] != [200, 200]
        (part,) = wait_for(run, lambda state: state.at_rest).all(ApprovalPart)
        assert len(part.votes) == answers[:2].count(200)
    assert violations(cluster.effects()) == []


def test_pages_and_streams_work_through_nginx_with_and_without_redis(
    cluster, provider, owner, reviewer, browser
):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    cluster.start(webs=2, workers=1, COUNTERSIGN_PUBLIC_URL=url)
    config = (ROOT / "docs/nginx.conf").read_text().replace("listen 80", f"listen 127.0.0.1:{port}")
    for placeholder, web in zip((":8001;", ":8002;"), cluster.webs, strict=True):
        config = config.replace(placeholder, f":{web.port};")
    with Nginx(config, port), browser.new_context() as context:
        sign_in(context, url, owner)
        page, frames = context.new_page(), []
        page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f)))
        first, second = Hold(), Hold()
        provider.script(say("Alpha", first, " beta", second, " gamma", Hold()))
        run = start(owner)
        wait_for(run, messages)
        page.goto(url + run.get_absolute_url())
        with api(url, owner).stream("GET", f"/runs/{run.id}/stream") as stream:
            lines = stream.iter_lines()
            for hold, word in ((first, "beta"), (second, "gamma")):
                hold.set()
                assert any(word in line for line in lines)
                expect(page.get_by_role("main")).to_contain_text(word)
                assert any(word in frame for frame in frames)
                cluster.redis.stop()
        page.get_by_role("button", name="Stop").first.click()
        wait_for(run, "cancelled")

        provider.script(paying)
        gated = start(owner)
        (approval,) = pending(wait_for(gated, "waiting"))
        decision = {"decision": "approve", "plan_hash": approval.plan_hash}
        api(url, reviewer).post(
            f"/approvals/{approval.id}/decision", json=decision
        ).raise_for_status()
        wait_for(gated, "completed")
    assert violations(cluster.effects()) == []


def test_open_streams_hold_no_connections(cluster, provider, owner):
    cluster.start(webs=1)
    run = start(owner)
    client = api(cluster.webs[0].url, owner)
    streams = [
        client.send(client.build_request("GET", f"/runs/{run.id}/stream"), stream=True)
        for _ in range(90)
    ]
    assert {stream.status_code for stream in streams} == {200}
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'process%%'"
        )
        assert cursor.fetchone()[0] < 15
    client.close()
