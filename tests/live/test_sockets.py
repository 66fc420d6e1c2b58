"""The page's socket, through real Daphne."""

import json
import socket
from unittest import mock

import aiohttp
import pytest
from django.contrib.sessions.models import Session

from runs.live import feeds, logins
from runs.live.frames import Framer
from tests.support.browser import session_cookie
from tests.support.runs import until
from tests.support.stage import Stage

pytestmark = pytest.mark.usefixtures("agent")


class Tab:
    def __init__(self, site, connection):
        self.site = site
        self.connection = connection

    def receive(self):
        """The next message, or the code with which the server closed."""
        message = self.site.call(self.connection.receive(timeout=20))
        return json.loads(message.data) if isinstance(message.data, str) else message.data


@pytest.fixture
def open_tab(site):
    async def new_session():
        return aiohttp.ClientSession()

    session = site.call(new_session())
    tabs = []  # a tab that is collected closes its socket

    def connect(user, origin=site.url, **query):
        headers = {"Cookie": f"sessionid={session_cookie(user)}"} if user else {}

        async def handshake():
            url = f"{site.url}/ws/live/"
            return await session.ws_connect(url, params=query, origin=origin, headers=headers)

        tabs.append(Tab(site, site.call(handshake())))
        return tabs[-1]

    yield connect
    site.call(session.close())


@pytest.fixture
def stage(owner, site):
    return Stage(owner).begin("Hello")


def conversation(stage):
    return {"conversation": str(stage.conversation.id)}


def caught_up(open_tab, user, stage):
    tab = open_tab(user, **conversation(stage))
    assert tab.receive()["seq"] == [0, stage.seq]
    return tab


def test_a_tab_at_the_cursor_gets_only_the_new_text(open_tab, owner, stage):
    caught_up(open_tab, owner, stage)
    tab = open_tab(owner, **conversation(stage), at=f"1:{stage.seq}")
    stage.say(" world")
    assert tab.receive() == {
        "v": 1,
        "run": stage.id,
        "seq": [4, 5],
        "text": [0, 13, 10, [" world"]],
    }


def test_a_frame_is_drawn_once_for_all_tabs(open_tab, owner, stage):
    tabs = [caught_up(open_tab, owner, stage) for _ in range(5)]
    with mock.patch.object(Framer, "advance", autospec=True, side_effect=Framer.advance) as advance:
        stage.say("!")
        assert [tab.receive()["seq"] for tab in tabs] == [[4, 5]] * 5
    assert advance.call_count == 1


def test_a_tab_holds_no_feed_once_its_runs_are_at_rest(open_tab, owner, stage):
    tab = caught_up(open_tab, owner, stage)
    stage.finish()
    assert 'data-status="completed"' in tab.receive()["html"]
    until(lambda: not feeds._feeds)


def test_nothing_piles_up_for_a_tab_that_stops_reading(open_tab, site, owner, stage):
    stalled, reading = (caught_up(open_tab, owner, stage) for _ in range(2))
    for protocol in site.server.connections:  # or the kernel would take megabytes
        if protocol.transport and protocol.transport.connected:
            protocol.transport.getHandle().setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)
    for _ in range(200):
        stage.say("\n\n" + "word " * 2000)
        assert reading.receive()["seq"][1] == stage.seq
    messages = [stalled.receive()]
    while "fetch" not in messages[-1]:
        messages.append(stalled.receive())
    assert len(messages) < 100
    stage.say("More.")
    assert stalled.receive()["seq"] == [stage.seq - 1, stage.seq]


@pytest.mark.parametrize("origin", [None, "null", "https://example.org", "http://127.0.0.1:1"])
def test_another_origin_is_refused(open_tab, owner, stage, origin):
    with pytest.raises(aiohttp.WSServerHandshakeError):
        open_tab(owner, origin, **conversation(stage))


def test_only_the_owner_follows_a_conversation(open_tab, teammate, auditor, stage):
    refused = [(user, conversation(stage)) for user in (None, teammate, auditor)]
    for user, query in [*refused, (teammate, {"run": stage.id})]:
        with pytest.raises(aiohttp.WSServerHandshakeError):
            open_tab(user, **query)


def test_a_command_closes_the_socket(open_tab, site, owner, stage):
    tab = caught_up(open_tab, owner, stage)
    site.call(tab.connection.send_str('{"cancel": true}'))
    assert tab.receive() == 4400


def sign_out(user):
    Session.objects.all().delete()


def deactivate(user):
    user.is_active = False
    user.save()


def change_password(user):
    user.set_password("another")
    user.save()


@pytest.mark.parametrize("ending", [sign_out, deactivate, change_password])
def test_the_socket_closes_when_the_login_ends(open_tab, owner, stage, ending, monkeypatch):
    monkeypatch.setattr(logins, "SWEEP_SECONDS", 600)
    tab = caught_up(open_tab, owner, stage)
    ending(owner)
    assert tab.receive() == 4401


def test_an_auditor_watches_one_run_until_the_role_is_gone(
    open_tab, owner, auditor, stage, monkeypatch
):
    monkeypatch.setattr(logins, "SWEEP_SECONDS", 0.05)
    tab = open_tab(auditor, run=stage.id)
    assert "Hello" in tab.receive()["html"]
    Stage(owner, "Another run", after=stage)
    stage.finish()
    frame = tab.receive()
    assert frame["run"] == stage.id
    assert "hx-post" not in frame["html"]
    auditor.groups.clear()
    assert tab.receive() == 4401
