"""Using the chat page in a browser, and meddling with its socket."""

from playwright.sync_api import expect

from tests.support.runs import until


def box(page):
    return page.get_by_role("textbox", name="Message")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def send(page, text):
    box(page).fill(text)
    box(page).press("Enter")


def answer(page):
    return page.locator("[data-part=message] .prose").last


def expect_status(page, status, turn=1):
    expect(page.locator(f"#turn-{turn} > [data-part=status]")).to_have_attribute(
        "data-status", status
    )


def expect_seq(page, stage):
    run = page.locator(f'.run[data-run="{stage.id}"]')
    expect(run).to_have_attribute("data-seq", str(stage.seq))


def expect_link(page, state):
    expect(page.locator("#connection")).to_have_attribute("data-state", state)


def eventually(page, condition):
    """Playwright calls a test's handlers only while it is waiting."""
    return until(lambda: page.wait_for_timeout(5) or condition())


class Wire:
    """Sits between a page and its socket. While `holding`, frames collect in `held`."""

    def __init__(self, page):
        self.page = page
        self.sockets = []
        self.held = []
        self.holding = False
        self.blocked = False
        page.route_web_socket("**/ws/live/**", self._connect)

    def _connect(self, socket):
        self.sockets.append(socket)
        if self.blocked:
            socket.close(code=1006)
        else:
            self.server = socket.connect_to_server()
            self.server.on_message(lambda text: self._pass_on(socket, text))

    def _pass_on(self, socket, text):
        if not self.holding:
            socket.send(text)
        elif '"seq"' in text:
            self.held.append(text)

    def catch(self, write):
        """The frame that `write()` causes, which the page does not get."""
        self.holding = True
        write()
        eventually(self.page, lambda: self.held)
        return self.held.pop()

    def deliver(self, *frames):
        for frame in frames:
            self.sockets[-1].send(frame)

    def drop(self, code=1001):
        """Close the page's socket, and wait for it to open another."""
        before = len(self.sockets)
        self.server.close()
        self.sockets[-1].close(code=code)
        eventually(self.page, lambda: len(self.sockets) > before)
