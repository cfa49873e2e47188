"""Interim answers, streams, large bodies and the life of connections."""

import hashlib
import random
import socket
import threading

import pytest

from origin import Hold, in_turn
from proxy import KEYS, RELEASE, until
from wire import LAST_CHUNK, Cut, chunk, event, reply, stream_head

HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
BLOCK = random.Random(1).randbytes(1 << 20)


def test_interim_answers_are_forwarded_but_not_to_http_1_0(start):
    proxy, _ = start(lambda request: HINTS * 2 + reply())
    with proxy.connect() as wire:
        wire.request("/api/x")
        assert [wire.read().status for _ in range(3)] == [103, 103, 200]
    with proxy.connect() as wire:
        assert wire.send("GET /api/x HTTP/1.0\r\n\r\n").read().status == 200


def test_expect_is_answered_at_once(start):
    proxy, origin = start()
    expect = {"Expect": "100-continue", "Content-Length": 2}
    with proxy.connect() as wire:
        assert wire.request("/api/x", "POST", expect).head().status == 100
        assert wire.send("hi").read().status == 200
        assert wire.request("/nowhere", "POST", expect).read().status == 404
    with proxy.connect() as wire:
        wire.send("POST /api/x HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nhi")
        assert wire.read().status == 200
    assert [(each["expect"], each.body) for each in origin.requests] == [(None, b"hi")] * 2


def test_http_1_0_client_is_not_kept_alive(start):
    proxy, origin = start(lambda request: stream_head() + chunk("hi") + LAST_CHUNK)
    with proxy.connect() as wire:
        answer = wire.send("GET /api/x HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").read()
    assert (answer["connection"], answer["transfer-encoding"], answer.body) == ("close", None, b"hi")
    assert origin.requests[0].line == "GET /x HTTP/1.1"


@pytest.mark.parametrize("tls", [False, True])
def test_each_event_arrives_before_the_next_is_sent(start, tls):
    seen = threading.Semaphore(0)

    def events(request):
        yield stream_head()
        for number in range(5):
            assert seen.acquire(timeout=60)
            yield event(number)
        yield LAST_CHUNK

    proxy, _ = start(events, tls=tls, provider="openai")
    with proxy.connect() as wire:
        pieces = wire.pieces(wire.request("/api/x").head())
        for number in range(5):
            seen.release()
            assert next(pieces) == b"data: %d\n\n" % number
        assert list(pieces) == []


@pytest.mark.parametrize("tls", [False, True])
def test_large_bodies_pass_both_ways_in_flat_memory(start, tls):
    blocks, digest = 150, hashlib.sha1()

    def handler(request):
        for piece in request.wire.pieces(request):
            digest.update(piece)
        return [reply(200, None, {"Content-Length": blocks << 20}), *[BLOCK] * blocks]

    proxy, _ = start(handler, tls=tls, eager=True, process={"binary": RELEASE})
    with proxy.connect() as wire:
        wire.request("/api/x", "POST", {"Content-Length": blocks << 20})
        for _ in range(blocks):
            wire.send(BLOCK)
        assert wire.read().body == BLOCK * blocks
    assert digest.digest() == hashlib.sha1(BLOCK * blocks).digest()
    assert proxy.peak_megabytes() < 40


def test_slow_reader_holds_the_provider_back(start):
    stalled = threading.Event()

    def flood(request):
        request.wire.send(stream_head("text/plain")).sock.settimeout(1)
        try:
            for _ in range(500):
                request.wire.send(chunk(BLOCK))
        except TimeoutError:
            stalled.set()

    proxy, _ = start(flood)
    with proxy.connect() as wire:
        wire.request("/api/x")
        assert stalled.wait(60)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("chunked", [False, True])
def test_early_429_is_seen_and_the_spooled_body_goes_to_another_key(start, tls, chunked):
    def handler(request):
        if request.key == KEYS[0]:
            return [reply(429, fields={"Retry-After": 600, "Connection": "close"}), None]
        return reply(body=request.wire.finish(request).body)

    proxy, origin = start(handler, tls=tls, eager=True, keys=KEYS[:2])
    frame = chunk if chunked else bytes
    with proxy.connect() as wire:
        wire.request("/api/x", "POST", {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": 8 << 20})
        wire.send(frame(BLOCK[:1000]))
        until(lambda: len(origin.requests) == 2)
        answer = wire.send(frame(BLOCK[1000:] + BLOCK * 7) + frame(b"")).read()
    assert (answer.status, answer["penstock-attempts"], answer.body == BLOCK * 8) == (200, "2", True)


def test_early_413_reaches_a_client_that_is_still_sending(start):
    proxy, origin = start(in_turn(reply(413, "too big"), reply()), eager=True)
    answer = proxy.post(body=BLOCK * 30)
    assert (answer.status, answer.body) == (413, b"too big")
    assert proxy.call().status == 200
    assert origin.requests[0].wire is not origin.requests[1].wire


def test_upstream_connection_is_kept_alive(start):
    proxy, origin = start(top={"threads": 1})
    assert {proxy.post().status for _ in range(20)} == {200}
    assert len(origin.wires) == 1


@pytest.mark.parametrize("together_with_the_answer", [False, True])
def test_bytes_on_an_idle_connection_are_never_an_answer(start, together_with_the_answer):
    stray = reply(body="stray")
    proxy, origin = start(in_turn(reply() + stray * together_with_the_answer, reply()))
    with proxy.connect() as wire:
        assert wire.request("/api/x").read().body == b"ok"
        if not together_with_the_answer:
            origin.wires[0].send(stray)
        until(lambda: origin.wires[0].sock.fileno() < 0)
        assert wire.request("/api/x").read().body == b"ok"


def test_idle_connection_that_the_provider_closed_is_not_used(start):
    proxy, origin = start(lambda request: [reply(), None])
    with proxy.connect() as wire:
        for count in range(1, 6):
            assert wire.request("/api/x", "POST", body="data").read().status == 200
            until(lambda: origin.wires[-1].sock.fileno() < 0)
            assert len(origin.requests) == count


def test_pipelined_requests_are_answered_in_order(start):
    proxy, _ = start(lambda request: reply(body=request.target))
    with proxy.connect() as wire:
        wire.send("".join(f"GET /api/{number} HTTP/1.1\r\nHost: localhost\r\n\r\n" for number in range(3000)))
        assert [wire.read().body for _ in range(3000)] == [b"/%d" % number for number in range(3000)]


def test_last_answer_survives_input_that_was_never_read(start):
    proxy, _ = start(lambda request: reply(body=BLOCK))
    with proxy.connect() as wire:
        wire.request("/api/x", fields={"Connection": "close"}).send(b"x" * 200_000)
        assert wire.read().body == BLOCK


@pytest.mark.parametrize("cut", [reply(body=BLOCK)[:-1], stream_head() + event("one")], ids=["length", "chunked"])
def test_cut_answer_never_looks_complete_and_is_not_retried(start, cut):
    proxy, origin = start(lambda request: [cut, None])
    with pytest.raises(Cut):
        proxy.call()
    with proxy.connect() as wire, pytest.raises((Cut, ConnectionResetError)):
        wire.send("GET /api/x HTTP/1.0\r\n\r\n").read()
    assert len(origin.requests) == 2


def test_tls_answer_that_runs_to_the_close_needs_a_goodbye(start):
    def handler(request):
        request.wire.send(b"HTTP/1.1 200 OK\r\n\r\nall of it")
        if request.target == "/polite":
            request.wire.sock.unwrap()

    proxy, _ = start(handler, tls=True)
    assert proxy.call("/api/polite").body == b"all of it"
    with pytest.raises(Cut):
        proxy.call("/api/rude")


@pytest.mark.parametrize("sent", [b"", stream_head() + event("one")], ids=["before the answer", "in a stream"])
def test_client_that_leaves_cancels_the_call(start, sent):
    cancelled = []
    proxy, origin = start(lambda request: cancelled.append(request.wire.send(sent).closed()))
    with proxy.connect() as wire:
        wire.request("/api/x")
        until(lambda: origin.requests)
    assert until(lambda: cancelled) == [True]
    until(lambda: proxy.metric("in_flight") == 0)


def test_silent_provider_times_out(start):
    proxy, origin = start(Hold(), timeouts={"response": "200ms"})
    answer = proxy.post()
    assert (answer.status, answer["x-should-retry"], len(origin.requests)) == (504, "false", 1)


def test_stream_that_stalls_is_cut(start):
    proxy, _ = start(lambda request: stream_head() + event("one"), timeouts={"idle": "500ms"})
    with pytest.raises(Cut):
        proxy.call()


def test_client_that_never_finishes_its_head_is_dropped(start):
    proxy, _ = start(top={"connections": {"head_timeout": "500ms"}})
    with proxy.connect() as slow, proxy.connect() as mute:
        assert slow.send("GET /api/x HTTP/1.1\r\nHo").read().status == 408
        assert mute.closed()


def test_client_that_stops_in_its_body_sends_nothing(start):
    proxy, origin = start()
    with proxy.connect() as wire:
        wire.request("/api/x", "POST", {"Content-Length": 10}).send("half").sock.shutdown(socket.SHUT_WR)
        assert wire.closed()
    assert origin.wires == []


def test_client_that_left_behind_a_long_pipeline_is_never_sent(start):
    proxy, origin = start()
    proxy.run("pause", "api")
    with proxy.connect() as wire:
        wire.request("/api/x", "POST", body="data").send(b"x" * 70_000)
        proxy.await_queue(1)
    proxy.run("resume", "api")
    until(lambda: proxy.metric("requests_total", code=499))
    assert origin.requests == []


def test_line_end_after_a_body_starts_no_request(start):
    proxy, _ = start(top={"connections": {"idle_timeout": "500ms"}})
    with proxy.connect() as wire:
        assert wire.request("/api/x", "POST", body="data").send("\r\n").read().status == 200
        assert wire.closed()
