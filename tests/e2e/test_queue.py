"""Stated limits, tokens and the queue, through the real binary."""

import collections
import time

import pytest
import requests

from origin import Hold, Peak
from proxy import KEYS, together, until
from wire import LAST_CHUNK, event, reply, stream_head

NOW = {"Penstock-Max-Wait": "0"}


def chat(model="a", **more):
    return {"model": model, "messages": [{"role": "user", "content": "hello"}], **more}


def test_keys_are_taken_in_turn(start):
    proxy, origin = start(keys=KEYS)
    for _ in range(6):
        proxy.call()
    assert origin.keys == KEYS * 2


@pytest.mark.threads
def test_exclusive_keys_serve_many_callers_on_many_threads(start):
    peaks = {key: Peak() for key in KEYS}

    def handler(request):
        with peaks[request.key]:
            time.sleep(0.002)
        return reply()

    proxy, _ = start(handler, top={"threads": 4}, keys=KEYS, limits=[{"concurrent": 1}])
    assert set(together(lambda _: proxy.post().status, 400, threads=40)) == {200}
    assert [peak.most for peak in peaks.values()] == [1, 1, 1]


@pytest.mark.parametrize("scope, served", [("key", 6), ("account", 4), ("upstream", 2)])
def test_limit_counts_at_its_scope(start, scope, served):
    keys = [{"value": key, "account": account} for key, account in zip(KEYS, "aab")]
    proxy, origin = start(keys=keys, limits=[{"requests": 2, "per": "1h", "scope": scope}])
    answers = together(lambda _: proxy.post(), 10)
    assert collections.Counter(each.status for each in answers) == {200: served, 429: 10 - served}
    assert len(origin.requests) == served
    assert all(3500 < int(each["retry-after"]) <= 3601 for each in answers if each.status == 429)


def test_call_waits_for_the_limit_rather_than_fail(start):
    proxy, _ = start(limits=[{"requests": 20, "per": "1s", "burst": 2}])
    assert set(together(lambda _: proxy.post().status, 20)) == {200}


def test_by_and_match_count_their_own_calls(start):
    proxy, _ = start(limits=[{"requests": 1, "per": "1h", "by": "model", "match": {"path": "/chat*"}},
                             {"requests": 1, "per": "1h", "match": {"method": "delete", "path": "/orders/*"}}])
    assert [proxy.post("/api/chat", chat(model)).status for model in "aba"] == [200, 200, 429]
    assert [proxy.call(path, "DELETE").status for path in ("/api/orders/1", "/api/%6frders/2", "/api/x")] == [
        200, 429, 200]
    assert proxy.call("/api/orders/1").status == 200


def test_max_wait_header_and_queue_size_bound_the_wait(start):
    hold = Hold()
    proxy, origin = start(hold, limits=[{"concurrent": 1}], queue={"max_size": 1})
    with proxy.connect() as running, proxy.connect() as waiting:
        running.request("/api/running")
        until(lambda: origin.requests)
        assert proxy.call(fields=NOW).status == 429
        assert proxy.call(fields={"Penstock-Max-Wait": "50ms"}).status == 429
        assert proxy.call(fields={"Penstock-Max-Wait": "soon"}).status == 400
        waiting.request("/api/waiting")
        proxy.await_queue(1)
        assert "queue is full" in proxy.call().error
        hold.release()
        assert [running.read().status, waiting.read().status] == [200, 200]


def test_client_that_leaves_the_queue_is_never_sent(start):
    proxy, origin = start()
    proxy.run("pause", "api")
    with proxy.connect() as wire:
        wire.request("/api/gone", "POST", body="data")
        proxy.await_queue(1)
    proxy.await_queue(0)
    proxy.run("resume", "api")
    assert proxy.call("/api/next").status == 200
    assert [each.target for each in origin.requests] == ["/next"]


def test_higher_priority_goes_first(start, cleanup):
    proxy, origin = start(limits=[{"concurrent": 1}])
    proxy.run("pause", "api")
    wires = [cleanup.enter_context(proxy.connect()).request(f"/api/{name}", fields={"Penstock-Priority": name})
             for name in ("low", "normal", "HIGH")]
    proxy.await_queue(3)
    proxy.run("resume", "api")
    assert [wire.read().status for wire in wires] == [200] * 3
    assert [each.target for each in origin.requests] == ["/HIGH", "/normal", "/low"]


def test_low_priority_leaves_the_reserve(start):
    proxy, _ = start(limits=[{"requests": 10, "per": "1h"}], queue={"reserve": "30%"})
    assert [proxy.call(fields={"Penstock-Priority": "low"}).status for _ in range(8)] == [200] * 7 + [429]
    assert [proxy.call().status for _ in range(4)] == [200] * 3 + [429]


def test_clients_share_by_weight(start, cleanup):
    clients = [{"name": "big", "token": "big-token", "weight": 3}, {"name": "small", "token": "small-token"}]
    proxy, origin = start(top={"clients": clients}, limits=[{"concurrent": 1}])
    proxy.run("pause", "api")
    wires = [cleanup.enter_context(proxy.connect()).request(f"/api/{name}", fields={"X-Api-Key": f"{name}-token"})
             for name in ["small"] * 20 + ["big"] * 20]
    proxy.await_queue(40)
    proxy.run("resume", "api")
    assert {wire.read().status for wire in wires} == {200}
    assert [each.target for each in origin.requests[:20]].count("/big") == 15


USAGE = {"usage": {"prompt_tokens": 30, "completion_tokens": 70}}


@pytest.mark.parametrize(
    "answer, left",
    [
        (reply(body=USAGE), 900),
        (stream_head() + event({"usage": None}) + event(USAGE) + event("[DONE]") + LAST_CHUNK, 900),
        (reply(body={}), 400),
    ],
    ids=["json", "stream", "no report"],
)
def test_estimate_is_settled_from_reported_usage(start, answer, left):
    proxy, _ = start(lambda request: answer, provider="openai", limits=[{"tokens": 1000, "per": "1h"}])
    assert proxy.post(body=chat(max_tokens=600)).status == 200
    assert proxy.metric("quota_remaining") == left


def test_call_that_can_never_fit_is_refused_at_once(start):
    proxy, origin = start(limits=[{"tokens": 1000, "per": "1m"}])
    for answer in (proxy.post(body=chat(max_tokens=5000)), proxy.call(fields={"Penstock-Cost": 1001})):
        assert (answer.status, answer["retry-after"], answer["x-should-retry"]) == (429, None, "false")
    assert proxy.post(body=chat(max_tokens=5000), fields={"Penstock-Cost": 10}).status == 200
    assert len(origin.requests) == 1


def test_cooling_model_holds_up_no_other(start):
    def handler(request):
        return reply(429, fields={"Retry-After": 100}) if request.json["model"] == "busy" else reply()

    proxy, _ = start(handler, provider="openai")
    with proxy.connect() as blocked:
        blocked.request("/api/x", "POST", body=chat("busy"))
        proxy.await_queue(1)
        assert proxy.post(body=chat("idle"), fields=NOW).status == 200


def test_user_describes_a_new_api_in_the_config(start):
    def handler(request):
        if request["x-token"] == KEYS[0]:
            return reply(200, {"problem": {"kind": "no_credit"}})
        return reply(200, {}, {"Calls-Used": "40/40"})

    proxy, origin = start(
        handler, keys=KEYS[:2], auth={"header": "X-Token"}, meters=[{"used": "Calls-Used", "window": "1h"}],
        answers=[{"status": 200, "body": {"problem.kind": "^no_credit$"}, "means": "quota_exhausted"}],
    )
    assert proxy.post().json == {}
    assert proxy.key_states() == ["exhausted", "active"]
    assert (proxy.post(fields=NOW).status, len(origin.requests)) == (429, 2)


def test_multipart_call_counts_against_its_model(start):
    proxy, origin = start(limits=[{"requests": 1, "per": "1h", "by": "model"}], queue={"max_wait": "0"})
    url, image = proxy.urls["api"] + "/images/edits", bytes(range(256)) * 10_000
    assert proxy.post(body={"model": "a"}).status == 200
    with requests.Session() as session:
        session.trust_env = False
        statuses = [session.post(url, files={"image": image, "model": (None, model)}).status_code for model in "abb"]
    assert statuses == [429, 200, 429]
    assert image in origin.requests[1].body
