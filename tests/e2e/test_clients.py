"""The recipes of docs/clients.md, each with the real client."""

import json
import re
import subprocess
import sys
import time
import urllib.parse

import pytest

import providers
from proxy import KEYS, ROOT, environment, together
from wire import reply

REFUSAL = "Penstock: api cannot take this call within 0s"
MOCKS = {"openai": providers.OpenAI, "anthropic": providers.Anthropic, "gemini": providers.Gemini,
         "github": lambda: providers.github, "tinify": providers.Tinify}


def output_of(proxy, *command, **variables):
    result = subprocess.run(command, env=environment(proxy.folder, **variables), capture_output=True, text=True,
                            timeout=240)
    return result.stdout or result.stderr


def node(proxy, name, count=1, ca_file=""):
    return json.loads(output_of(proxy, "node", ROOT / f"tests/clients/{name}.js", PROXY=proxy.urls["api"],
                                COUNT=str(count), CA_FILE=ca_file))


def test_openai_sdk_completes_300_concurrent_calls_plain_and_streamed(start):
    mock = providers.OpenAI()
    proxy, origin = start(mock, tls=True, provider="openai", keys=KEYS)
    assert node(proxy, "openai", 300) == [f"re: call {number}" for number in range(300)]
    assert (set(mock.served.values()), set(origin.keys)) == ({1}, set(KEYS))


@pytest.mark.parametrize(
    "name, result, calls", [("anthropic", ["hi", "one"], 4), ("gemini", ["hi", "hi"], 4), ("github", [1, 2, 3], 3)]
)
def test_sdk_follows_up_through_the_proxy(start, name, result, calls):
    proxy, origin = start(MOCKS[name](), provider=name, keys=KEYS)
    assert node(proxy, name) == result
    assert len(origin.requests) == proxy.metric("requests_total", code=200) == calls


@pytest.mark.parametrize("name", MOCKS)
def test_sdk_shows_the_proxys_own_error(start, authority, name):
    secure = {"listen": "0", "top": {"tls": authority.localhost}} if name == "tinify" else {}
    proxy, _ = start(MOCKS[name](), provider=name, queue={"max_wait": "0"}, **secure)
    proxy.run("pause", "api")
    assert "Penstock: api is not in service" in node(proxy, name, ca_file=authority.file)["error"]


def test_requests_through_http_proxy(start):
    proxy, origin = start(lambda request: reply(body={"key": request.key == KEYS[0]}), tls=True,
                          limits=[{"requests": 1, "per": "1h"}], queue={"max_wait": "0"})
    script = f"import requests\nfor _ in 1, 2: print(requests.get('http://localhost:{origin.port}/x').json())"
    served, refused = output_of(proxy, sys.executable, "-c", script,
                                HTTP_PROXY=f"http://127.0.0.1:{proxy.port}").splitlines()
    assert (served, REFUSAL in refused) == ("{'key': True}", True)


def test_curl(start):
    proxy, _ = start(limits=[{"requests": 1, "per": "1h"}])
    command = ["curl", "-sS", "--fail-with-body", "-H", "Penstock-Max-Wait: 0", proxy.urls["api"] + "/x"]
    assert output_of(proxy, *command) == "ok"
    assert REFUSAL in output_of(proxy, *command)


@pytest.mark.parametrize("name", MOCKS)
def test_documented_recipe_is_the_one_that_runs(name):
    blocks = re.findall(r"```js\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.S)
    tested = (ROOT / f"tests/clients/{name}.js").read_text()
    documented = [re.sub(r'"https?://[^"]*"', "proxy", block).replace('"ca.pem"', "process.env.CA_FILE")
                  for block in blocks]
    assert any(block in tested for block in documented)


def assert_each_key_made_500(mock):
    assert mock.counts == {key: 500 for key in KEYS}
    assert [peak.most for peak in mock.peaks.values()] == [1, 1, 1]


def next_month():
    year, month = time.gmtime()[:2]
    return f"{year + month // 12}-{month % 12 + 1:02}-01T00:00:00Z"


def test_1500_images_across_a_restart_and_not_one_more(start):
    mock = providers.Tinify()
    proxy, _ = start(mock, provider="tinify", keys=KEYS)

    def upload(number):
        answer = proxy.post("/api/shrink", f"image {number}")
        assert (answer.status, answer.json["output"]["url"]) == (201, answer["location"])
        return urllib.parse.urlsplit(answer["location"]).path

    paths = together(upload, 700, threads=12)
    proxy.stop()
    proxy.start()
    paths += together(lambda number: upload(700 + number), 800, threads=12)
    refused = proxy.post("/api/shrink")
    assert (refused.status, next_month() in refused.json["message"]) == (429, True)
    assert refused["server-timing"] == "queue;dur=0"
    assert proxy.key_states() == ["exhausted"] * 3
    images = together(lambda number: proxy.call(paths[number]).body, 1500, threads=12)
    assert images == [b"small image %d" % number for number in range(1500)]
    assert_each_key_made_500(mock)


def test_the_same_with_the_tinify_sdk(start, authority):
    mock = providers.Tinify("https")
    proxy, _ = start(mock, tls=True, provider="tinify", keys=KEYS, listen="0", top={"tls": authority.localhost})
    assert node(proxy, "tinify", 700, authority.file) == 700
    proxy.stop()
    proxy.start()
    assert node(proxy, "tinify", 800, authority.file) == 800
    refused = node(proxy, "tinify", 1, authority.file)
    assert (refused["status"], next_month() in refused["error"]) == (429, True)
    assert_each_key_made_500(mock)
