"""What a person does in the console, by keyboard."""

MARKUP = '<img src=x onerror="alert(1)"><b>bold'


def enter(page, console):
    page.goto(console.url)
    page.wait_for_url(f"{console.root}/")


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.press("Enter")


def back(page):
    """Chromium refuses to go back while one page gives way to another."""
    page.wait_for_load_state()
    page.go_back()


def decide(page, choice, reason):
    page.get_by_role("radio", name=choice).press("Space")
    page.get_by_label("Reason").fill(reason)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def send(page, button, reason):
    page.get_by_label("Reason").fill(reason)
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def last_decision(stack):
    [entry] = stack.call("flows.audit", limit=1)
    assert entry["actor"] == stack.client.actor
    return entry["operation"], entry["reason"]


def search(page, text):
    page.locator("main").press("/")
    page.keyboard.insert_text(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return page.locator("main")
