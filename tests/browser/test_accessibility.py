"""axe-core on every kind of page that links lead to, in light and in dark."""

from pathlib import Path
from urllib.parse import urlsplit

from django.urls import resolve

from runs.accounts import links
from runs.tools import OutcomeUnknown, policy
from tests.support import chat
from tests.support.answers import tokens
from tests.support.provider import Status, call
from tests.support.runs import pending, start, wait_for
from tests.support.stage import Stage, every_kind_of_part
from tests.support.study import write_note

AXE = Path(__file__).parents[1] / "clients/node_modules/axe-core/axe.min.js"
SERIOUS = """async (options) => (await axe.run({ ...options, preload: false })).violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => `${location.pathname} ${id}: ${nodes[0].html.slice(0, 150)}`)"""
# Django draws every model with the same templates, so these stand for the rest.
ADMIN_PAGES = {"index", "auth_user_changelist", "auth_user_change", "runs_run_changelist"}
LINKS = "[...document.querySelectorAll('a[href]')].map((link) => link.href)"


def violations(page):
    page.evaluate(AXE.read_text())
    found = page.evaluate(SERIOUS, {"resultTypes": ["violations"]})
    page.emulate_media(color_scheme="dark")
    found += page.evaluate(SERIOUS, {"resultTypes": ["violations"], "runOnly": ["color-contrast"]})
    page.emulate_media(color_scheme="light")
    return found


def crawl(page, site, addresses):
    """Check one page for each view, and return the views' names and the violations."""
    seen, checked, found = set(), set(), []
    while addresses:
        address = addresses.pop(0)
        if not address.startswith(site.url):
            continue
        view = resolve(urlsplit(address).path)
        is_left_out = view.namespace == "admin" and view.url_name not in ADMIN_PAGES
        if view.view_name in seen or is_left_out:
            continue
        seen.add(view.view_name)
        if page.request.get(address).headers["content-type"].startswith("text/html"):
            page.goto(address)
            checked.add(view.url_name)
            found += violations(page)
            addresses += page.evaluate(LINKS)
    return checked, found


def test_the_pages_of_someone_with_every_role(visit, site, owner, admin, agent, provider):
    @agent.tool_plain(metadata=policy(approval="reviewer"))
    def pay(cents: int) -> None: ...

    provider.script(call("pay", cents=5))
    run = start(owner)
    wait_for(run, pending)
    write_note(admin)
    Stage(admin).begin("Hello.").finish()
    starts = [site.url + path for path in ("/", run.get_absolute_url())]
    checked, found = crawl(visit(admin, None), site, starts)
    assert found == []
    assert checked >= {"conversation", "run", "approval", "audit_run", "person", "tokens"}
    assert checked >= {"notes", "note", "write", "report", *ADMIN_PAGES}


def test_the_api_reference_with_an_operation_open(visit):
    page = visit(None, "/api/docs")
    page.get_by_text("List Runs").click()
    page.get_by_role("button", name="Try it out").wait_for()
    assert violations(page) == []


def test_the_page_that_creates_the_first_admin(visit, site):
    page = visit(None, links.setup_link(site.url))
    page.get_by_role("button", name="Create account").wait_for()
    assert violations(page) == []


def test_the_pages_of_a_visitor(visit, site, owner, admin):
    starts = [f"{site.url}/login/", links.invitation_link([], "", admin), links.reset_link(owner)]
    page = visit(None, None)
    checked, found = crawl(page, site, starts)
    page.goto("/no/such/page/")
    assert found + violations(page) == []
    assert checked >= {"login", "join", "password_reset_confirm"}


def test_a_conversation_with_every_kind_of_part_on_a_desk_and_a_phone(
    visit, owner, agent, provider
):
    @agent.tool_plain(metadata=policy(approval="none"))
    def pay() -> None:
        raise OutcomeUnknown

    first = Stage(owner).add(*every_kind_of_part())
    Stage(owner, after=first).begin("".join(tokens("mixed", 300))).stop()
    provider.script(Status(401), call("pay"))
    for status in ("failed", "waiting"):
        wait_for(start(owner, conversation_id=first.conversation.id), status)
    Stage(owner).add(*every_kind_of_part()[:9])
    page = visit(owner, first.path)
    chat.button(page, "It happened").wait_for()
    chat.button(page, "Show the trace").click()
    page.get_by_text("run.waiting").click()
    found = violations(page)
    page.locator("#conversations a").first.click()
    page.get_by_role("timer").wait_for()
    page.set_viewport_size({"width": 390, "height": 800})
    assert found + violations(page) == []
