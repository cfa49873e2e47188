"""Later calls stay on the proxy, and go to the account that they concern."""

import gzip
import json

import pytest

from proxy import KEYS
from wire import LAST_CHUNK, event, reply, stream_head


@pytest.mark.parametrize("form", ["prefix", "own port", "absolute"])
def test_location_and_link_lead_back_through_the_proxy(serve, launch, form):
    def handler(request):
        return reply(fields=[("Location", f"{url}/new?a=1"), ("Location", "/v2/new"), ("Location", f"{url}2/other"),
                             ("Link", f'<{url}/x?page=2>; rel="next", <https://other.example/v2/x>; rel="about"')])

    url = serve(handler).url + "/v2"
    proxy = launch({"upstreams": {"api": {"url": url, "keys": KEYS, "listen": "0" if form == "own port" else None}}})
    target, base, path = {"prefix": ("/api/x", "http://localhost/api", "/api"),
                          "own port": ("/x", "http://localhost", ""), "absolute": (url + "/x", url, "/v2")}[form]
    answer = proxy.call(target)
    assert answer.all("location") == [f"{base}/new?a=1", f"{path}/new", f"{url}2/other"]
    assert answer["link"] == f'<{base}/x?page=2>; rel="next", <https://other.example/v2/x>; rel="about"'


@pytest.mark.parametrize("packed", [False, True])
def test_named_json_field_is_rewritten_and_no_other(start, packed):
    def handler(request):
        body = json.dumps({"results_url": f"{origin.url}/results", "note": f"see {origin.url}/results"}).encode()
        return reply(200, gzip.compress(body), {"Content-Encoding": "gzip"}) if packed else reply(200, body)

    proxy, origin = start(handler, provider="anthropic")
    answer = proxy.call("/api/v1/messages/batches/b1")
    assert answer.json == {"results_url": "http://localhost/api/results", "note": f"see {origin.url}/results"}
    assert answer["content-encoding"] is None


MADE = {
    "json": reply(body={"id": "thing-1"}),
    "gzip": reply(200, gzip.compress(b'{"id":"thing-1"}'), {"Content-Encoding": "gzip"}),
    "stream": stream_head() + event({"response": {"id": "thing-1"}}, "response.created") + LAST_CHUNK,
    "location": reply(201, fields={"Location": "/v1/responses/thing-1"}),
}


@pytest.mark.parametrize("made", MADE.values(), ids=MADE)
def test_call_that_names_a_thing_goes_to_its_maker_even_after_a_restart(start, made):
    proxy, origin = start(lambda request: made if request.target == "/v1/responses" else reply(), provider="openai",
                          keys=KEYS)
    proxy.call()
    proxy.post("/api/v1/responses", {"model": "a"})
    for _ in range(2):
        for path in ("/api/v1/responses/thing-1", "/api/v1/responses/thing-1/input_items?limit=1") * 2:
            assert proxy.call(path).status == 200
        if made is not MADE["location"]:
            proxy.post(body={"model": "a", "previous_response_id": "thing-1"})
            proxy.post(body={"model": "a", "input": [{"content": [{"file_id": "thing-1"}]}]})
        proxy.stop()
        proxy.start()
    assert set(origin.keys[1:]) == {KEYS[1]}


def test_pinned_call_waits_for_its_cooling_account_and_holds_up_no_other(start):
    def handler(request):
        if request.target == "/v1/files":
            return reply(body={"id": "file-1"})
        return reply(429, fields={"Retry-After": 200}) if request.key == KEYS[0] else reply()

    proxy, origin = start(handler, provider="openai", keys=KEYS[:2])
    proxy.post("/api/v1/files")
    with proxy.connect() as pinned:
        pinned.request("/api/v1/files/file-1")
        proxy.await_queue(1)
        assert proxy.call().status == 200
        assert proxy.metric("queue_depth") == 1
    assert origin.keys == [KEYS[0], KEYS[0], KEYS[1]]


def test_any_key_of_the_account_will_do(start):
    keys = [{"value": key, "account": account} for key, account in zip(KEYS, "aab")]
    proxy, origin = start(lambda request: reply(body={"id": "file-1"}), provider="openai", keys=keys)
    proxy.post("/api/v1/files")
    proxy.run("disable", "api", "key-1")
    assert [proxy.call("/api/v1/files/file-1")["penstock-key"] for _ in range(3)] == ["key-2"] * 3


def test_session_stays_on_one_key_until_it_dies(start):
    dead = set()
    proxy, _ = start(lambda request: reply(401, {"error": {"code": "invalid_api_key"}}) if request.key in dead
                     else reply(), provider="openai", keys=KEYS)

    def keys_of(session):
        return {proxy.post(fields={"Penstock-Session": session})["penstock-key"] for _ in range(4)}

    assert [keys_of("a"), keys_of("b"), keys_of("a")] == [{"key-1"}, {"key-2"}, {"key-1"}]
    dead.add(KEYS[0])
    assert keys_of("a") == {"key-3"}


def test_headers_of_another_key_are_dropped(start):
    proxy, origin = start(provider="openai")
    proxy.call(fields={"OpenAI-Organization": "org-mine", "OpenAI-Project": "mine", "OpenAI-Beta": "kept"})
    assert [name for name, _ in origin.requests[0].fields if name.startswith("OpenAI")] == ["OpenAI-Beta"]


@pytest.mark.parametrize("method, path", [("PUT", "/things/1"), ("POST", "/things/12/copy")])
def test_location_pins_what_was_made_with_no_preset(start, method, path):
    proxy, origin = start(lambda request: reply(201, fields={"Location": "/things/1"}), keys=KEYS)
    proxy.call("/api" + path, method, body="data")
    assert [proxy.call("/api/things/1")["penstock-key"] for _ in range(3)] == ["key-1"] * 3


def test_rewritten_path_never_names_another_host(serve, launch):
    url = serve(lambda request: reply(302, fields={"Location": "/v2//other.example"})).url + "/v2"
    proxy = launch({"upstreams": {"api": {"url": url, "listen": "0"}}})
    assert proxy.call("/x")["location"] == "/.//other.example"
