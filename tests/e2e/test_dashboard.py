"""The dashboard, in a real browser."""

import pytest

from browser import emulate, open_browser
from proxy import KEYS, until
from wire import reply

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser():
    with open_browser() as browser:
        yield browser


def await_text(browser, selector, text):
    script = "return document.querySelector(arguments[0])?.innerText ?? ''"
    until(lambda: text in browser.execute_script(script, selector))


def click(browser, selector):
    browser.find_element("css selector", selector).click()


def test_says_why_calls_wait_and_acts(start, browser):
    proxy, _ = start(lambda request: reply(401, {"error": {"code": "invalid_api_key"}}) if request.key == KEYS[0]
                     else reply(), provider="openai", keys=KEYS[:2],
                     limits=[{"requests": 1, "per": "3m", "by": "model"}])
    proxy.post(body={"model": MARKUP})
    browser.get(f"http://127.0.0.1:{proxy.admin_port}/")
    await_text(browser, "[data-name=key-1]", "the provider rejects the key")
    await_text(browser, "[data-name=key-2] .limits", MARKUP)
    with proxy.connect() as wire:
        wire.request("/api/x", "POST", body={"model": MARKUP})
        await_text(browser, ".summary", "1 call is waiting because a configured request limit is used up.")
        until(lambda: browser.execute_script(
            "return document.querySelector('section').charts[1].data.datasets[0].data.some((point) => point.y === 1)"))
    for button, words in [(".pause", "Paused by an operator"), (".pause", "1 of 2 keys is out of use"),
                          ("[data-name=key-1] button", "Nothing is holding calls back")]:
        click(browser, button)
        await_text(browser, ".summary", words)
    click(browser, "[data-name=key-2] button")
    until(lambda: proxy.key_states() == ["active", "disabled"])
    click(browser, "#reload")
    await_text(browser, "#notice", "Reloaded.")
    assert (browser.find_elements("tag name", "img"), browser.get_log("browser")) == ([], [])
    proxy.stop()
    await_text(browser, "#warnings", "does not answer")


def test_fits_a_narrow_screen_in_light_and_dark_behind_a_token(start, browser):
    proxy, _ = start(keys=KEYS, limits=[{"requests": 500, "per": "month"}],
                     top={"admin": {"listen": "127.0.0.1:0", "token": "admin-secret"}})
    backgrounds = set()
    for scheme in ("light", "dark"):
        emulate(browser, 360, 700, scheme)
        browser.get(f"http://anyone:admin-secret@127.0.0.1:{proxy.admin_port}/")
        await_text(browser, "[data-name=key-3]", "500 / 500")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        backgrounds.add(browser.execute_script("return getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
