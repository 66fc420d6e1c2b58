"""A newcomer's first minutes, against `serve` as it starts with no settings."""

import re

from playwright.sync_api import expect

from runs.study.models import WeakPoint
from tests.support.study import SSE_QUESTION, passage_called


def test_the_first_person_signs_up_asks_refreshes_and_saves_a_weak_point_once(serve, browser):
    server = serve()
    [link] = re.findall(r"http\S+/setup/\S+", server.output)
    page = browser.new_page()
    page.goto(link)
    page.get_by_label("Username").fill("newcomer")
    for field in page.locator("input[type=password]").all():
        field.fill("correct horse battery staple")
    page.get_by_role("button", name="Create account").click()

    expect(page.get_by_text("COUNTERSIGN_MODEL").first).to_be_visible()
    page.get_by_role("button", name=SSE_QUESTION).click()
    message = page.locator("[data-part=message]").first
    expect(message).to_contain_text("These passages")
    page.reload()
    expect(page.locator(".approval")).to_contain_text("Save 1 weak point")
    quoted = passage_called(SSE_QUESTION).text.replace("**", "")
    assert message.inner_text().count(quoted) == 1
    expect(page.get_by_text("Found 3 passages").first).to_be_visible()
    assert not WeakPoint.objects.exists()

    page.get_by_role("button", name="Approve").dblclick()
    expect(page.get_by_text("Saved to your weak points")).to_be_visible()
    assert WeakPoint.objects.get().text == SSE_QUESTION

    with page.expect_popup() as source:
        page.locator(".sources").get_by_role("link", name=SSE_QUESTION).click()
    expect(source.value.locator(":target")).to_contain_text(quoted)
