"""No call runs twice by the proxy's doing, and blame lands on the right thing."""

import email.utils
import gzip
import socket
import time

import brotli
import pytest
import zstandard

from origin import in_turn
from proxy import KEYS, together, until
from wire import Cut, reply

NO_MONEY = b'{"error":{"type":"insufficient_quota","code":"insufficient_quota"}}'


@pytest.mark.parametrize("failure", [None, reply(500), reply(502), reply(503)], ids=["closed", "500", "502", "503"])
@pytest.mark.parametrize(
    "method, fields, sent", [("POST", {}, 1), ("PATCH", {}, 1), ("POST", {"Idempotency-Key": "a"}, 2), ("PUT", {}, 2)]
)
def test_failed_call_is_sent_again_only_if_that_is_safe(start, failure, method, fields, sent):
    proxy, origin = start(in_turn(reply(), failure, reply()))
    with proxy.connect() as wire:
        wire.request("/api/warm").read()
        answer = wire.request("/api/x", method, fields, "data").read()
    assert [each.body for each in origin.requests[1:]] == [b"data"] * sent
    assert (answer.status == 200) == (sent == 2)
    assert proxy.key_states() == ["active"]


def test_post_is_retried_when_no_byte_was_sent(launch, serve):
    with socket.socket() as shut:
        shut.bind(("127.0.0.1", 0))
        port = shut.getsockname()[1]
        proxy = launch({"upstreams": {"api": {"url": f"http://127.0.0.1:{port}", "retry": {"attempts": 20}}}})
        wire = proxy.connect().request("/api/x", "POST", body="data")
        until(lambda: proxy.metric("attempts_total", verdict="failed"))
    origin = serve(port=port)
    with wire:
        assert (wire.read().status, len(origin.requests)) == (200, 1)


def test_when_retries_run_out_the_client_gets_the_last_answer(start):
    proxy, _ = start(in_turn(*(reply(500, f"try {number}") for number in (1, 2, 3, 4))))
    answer = proxy.call()
    assert (answer.status, answer.body, answer["penstock-attempts"]) == (500, b"try 3", "3")
    proxy, _ = start(lambda request: reply(429, "slow down", {"Retry-After": 0}), retry={"refusals": 2})
    answer = proxy.post()
    assert (answer.status, answer.body, answer["penstock-attempts"]) == (429, b"slow down", "2")


@pytest.mark.parametrize("form", ["seconds", "date", "reset"])
def test_refused_key_cools_and_the_call_goes_to_another(start, form):
    fields = {
        "seconds": {"Retry-After": 600},
        "date": {"Retry-After": email.utils.formatdate(time.time() + 600, usegmt=True)},
        "reset": {"X-RateLimit-Limit": 10, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 600},
    }[form]
    proxy, origin = start(lambda request: reply(429, fields=fields) if request.key == KEYS[0] else reply(), keys=KEYS)
    assert {proxy.post().status for _ in range(10)} == {200}
    assert origin.keys.count(KEYS[0]) == 1


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_waited_out(start, status):
    proxy, origin = start(in_turn(reply(status, fields={"Retry-After": 1}), reply()))
    assert proxy.post().status == 200
    assert origin.requests[1].at >= origin.requests[0].at + 1


def test_wait_past_the_calls_patience_is_refused_with_the_true_figure(start):
    proxy, origin = start(lambda request: reply(429, "come back later", {"Retry-After": 3000}))
    for answer in (proxy.post(), proxy.post()):
        assert (answer.status, answer["x-should-retry"]) == (429, "false")
        assert 2900 < int(answer["retry-after"]) <= 3000
    assert (len(origin.requests), proxy.key_states()) == (1, ["cooling"])


@pytest.mark.parametrize(
    "coding, pack",
    [("identity", bytes), ("gzip", gzip.compress), ("br", brotli.compress), ("zstd", zstandard.compress)]
)
def test_error_body_is_read_whatever_its_coding(start, coding, pack):
    broke = reply(429, pack(NO_MONEY), {"Content-Encoding": coding})
    proxy, _ = start(lambda request: broke if request.key == KEYS[0] else reply(), keys=KEYS[:2], provider="openai")
    assert proxy.post().status == 200
    assert proxy.key_states() == ["exhausted", "active"]


def test_bare_401_condemns_a_key_only_if_another_succeeds(start):
    def handler(request):
        return reply(401 if request.target == "/bad" or request.key == KEYS[2] else 200)

    proxy, origin = start(handler, keys=KEYS)
    assert proxy.post("/api/bad").status == 401
    assert (origin.keys, proxy.key_states()) == (KEYS[:2], ["active"] * 3)
    assert proxy.post("/api/good").status == 200
    assert proxy.key_states() == ["active", "active", "invalid"]
    until(lambda: "key=key-3 state=invalid" in proxy.log)


def test_no_valid_key_is_a_503_that_says_so(start):
    proxy, origin = start(lambda request: reply(401, {"error": {"code": "invalid_api_key"}}), provider="openai",
                          keys=KEYS)
    for answer in (proxy.post(), proxy.post()):
        assert (answer.status, answer["x-should-retry"]) == (503, "false")
        assert "no valid key" in answer.error
    assert origin.keys == KEYS


def test_outage_disables_nothing_and_retries_do_not_multiply_it(start):
    proxy, origin = start(lambda request: reply(500), keys=KEYS)
    assert set(together(lambda _: proxy.call().status, 300, threads=30)) == {500}
    assert len(origin.requests) < 400
    assert proxy.key_states() == ["active"] * 3
    assert proxy.metric("concurrency_limit") < 30
    origin.handler = lambda request: reply()
    assert set(together(lambda _: proxy.call().status, 30)) == {200}


@pytest.mark.parametrize("failure", [None, reply(500)], ids=["closed", "500"])
def test_call_that_may_have_run_is_retried_only_on_its_own_account(start, failure):
    proxy, origin = start(in_turn(failure, reply()), keys=KEYS)
    assert proxy.post(fields={"Idempotency-Key": "a"}).status == 200
    assert origin.keys == [KEYS[0]] * 2


def test_session_leaves_a_key_that_gives_a_bare_401(start):
    proxy, _ = start(lambda request: reply(401 if request.key == KEYS[0] else 200), keys=KEYS[:2])
    assert [proxy.post(fields={"Penstock-Session": "a"})["penstock-key"] for _ in range(3)] == ["key-2"] * 3


@pytest.mark.parametrize(
    "provider, answer",
    [("slack", reply(200, {"ok": False, "error": "token_revoked"})), ("discord", reply(401, {"code": 0})),
     ("github", reply(401, {"message": "Bad credentials"}))],
)
def test_request_that_any_key_fails_disables_none(start, provider, answer):
    proxy, _ = start(lambda request: answer, provider=provider, keys=KEYS)
    assert proxy.post()["penstock-attempts"] == "2"
    assert proxy.key_states() == ["active"] * 3


def test_refusal_of_one_object_slows_no_other_call(start):
    busy = reply(429, {}, {"Stripe-Rate-Limited-Reason": "resource-specific"})
    proxy, _ = start(in_turn(busy, busy, reply()), provider="stripe")
    assert proxy.post("/api/v1/subscriptions/one")["penstock-attempts"] == "3"
    assert proxy.status()["keys"][0]["limits"] == []


def test_error_whose_body_is_cut_keeps_its_status(start):
    proxy, origin = start(lambda request: [reply(400, "the whole story")[:-5], None])
    with proxy.connect() as wire:
        head = wire.request("/api/x").head()
        with pytest.raises(Cut):
            wire.finish(head)
    assert (head.status, len(origin.requests)) == (400, 1)


def test_overload_that_outlasts_the_wait_is_passed_on(start):
    proxy, _ = start(lambda request: reply(503, "back in an hour", {"Retry-After": 3600}))
    answer = proxy.post()
    assert (answer.status, answer.body, answer["penstock-attempts"]) == (503, b"back in an hour", "1")
    proxy.stop()
    proxy.start()
    assert proxy.post().status == 429
