"""Parsing and framing: RFC 9112, sections 2 to 7."""

import pytest

from origin import in_turn
from wire import LAST_CHUNK, chunk, reply, stream_head

POST = "POST /api/x HTTP/1.1\r\nHost: localhost\r\n"
GET = "GET /api/x HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = POST + "Transfer-Encoding: chunked\r\n\r\n"

BAD_REQUESTS = {
    "length and coding": (400, POST + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
    "coding and length": (400, POST + "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n"),
    "last coding not chunked": (400, POST + "Transfer-Encoding: chunked, gzip\r\n\r\n"),
    "only gzip": (400, POST + "Transfer-Encoding: gzip\r\n\r\n"),
    "gzip, then a length": (400, POST + "Transfer-Encoding: gzip\r\nContent-Length: 1\r\n\r\nx"),
    "unknown coding": (501, POST + "Transfer-Encoding: rot13, chunked\r\n\r\n0\r\n\r\n"),
    "coding in 1.0": (400, "POST /api/x HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
    "lengths disagree": (400, POST + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx"),
    "listed lengths disagree": (400, POST + "Content-Length: 1, 2\r\n\r\nxx"),
    "negative length": (400, POST + "Content-Length: -1\r\n\r\n"),
    "signed length": (400, POST + "Content-Length: +1\r\n\r\nx"),
    "length overflows": (400, POST + "Content-Length: 18446744073709551617\r\n\r\nx"),
    "chunk size overflows": (400, CHUNKED + "10000000000000001\r\nx\r\n0\r\n\r\n"),
    "chunk size is no number": (400, CHUNKED + "zz\r\nx\r\n0\r\n\r\n"),
    "endless chunk header": (400, CHUNKED + "1;" + "x" * 70000),
    "space before colon": (400, GET + "Name : value\r\n\r\n"),
    "NUL in value": (400, GET + "Name: a\0b\r\n\r\n"),
    "CR in value": (400, GET + "Name: a\rb\r\n\r\n"),
    "LF in value": (400, GET + "Name: a\nb\r\n\r\n"),
    "bare line feeds": (400, "GET /api/x HTTP/1.1\nHost: localhost\n\n"),
    "long target": (414, f"GET /api/{'x' * 40000} HTTP/1.1\r\nHost: localhost\r\n\r\n"),
    "endless target": (414, f"GET /api/{'x' * 100000}"),
    "large field": (431, GET + f"Name: {'x' * 70000}\r\n\r\n"),
    "many fields": (431, GET + "a: b\r\n" * 600 + "\r\n"),
    "no host": (400, "GET /api/x HTTP/1.1\r\n\r\n"),
    "two hosts": (400, GET + "Host: localhost\r\n\r\n"),
    "invalid host": (400, "GET /api/x HTTP/1.1\r\nHost: local host\r\n\r\n"),
    "HTTP/2": (505, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
}

BAD_ANSWERS = {
    "lengths disagree": "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nxx",
    "invalid length": "HTTP/1.1 200 OK\r\nContent-Length: two\r\n\r\nxx",
    "length and coding": "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "space before colon": "HTTP/1.1 200 OK\r\nName : value\r\nContent-Length: 0\r\n\r\n",
    "NUL in value": "HTTP/1.1 200 OK\r\nName: a\0b\r\nContent-Length: 0\r\n\r\n",
    "unrequested 101": "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    "not HTTP": "SSH-2.0-OpenSSH\r\n\r\n",
}


@pytest.mark.parametrize("status, text", BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_bad_request_is_refused_and_closed(start, status, text):
    proxy, origin = start()
    with proxy.connect() as wire:
        answer = wire.send(text).read()
        assert (answer.status, answer["connection"]) == (status, "close")
        assert answer["proxy-status"].startswith("penstock; error=")
        assert wire.closed()
    assert origin.requests == []


@pytest.mark.parametrize("text", BAD_ANSWERS.values(), ids=BAD_ANSWERS)
def test_bad_answer_is_a_502_and_its_connection_is_dropped(start, text):
    proxy, origin = start(in_turn(text.encode(), reply()))
    assert [proxy.post().status, proxy.post().status] == [502, 200]
    assert len(origin.wires) == 2


def test_request_without_framing_has_no_body(start):
    proxy, origin = start()
    with proxy.connect() as wire:
        wire.send(POST + "\r\n" + GET + "\r\n")
        assert [wire.read().status, wire.read().status] == [200, 200]
    assert [(each.method, each.body) for each in origin.requests] == [("POST", b""), ("GET", b"")]


def test_repeated_length_is_reduced_to_one(start):
    proxy, origin = start()
    with proxy.connect() as wire:
        assert wire.send(POST + "Content-Length: 2, 2\r\n\r\nhi").read().status == 200
    assert origin.requests[0].all("content-length") == ["2"]


def test_folded_line_is_unfolded(start):
    proxy, origin = start(lambda request: b"HTTP/1.1 200 OK\r\nBack: c\r\n\td\r\nContent-Length: 0\r\n\r\n")
    with proxy.connect() as wire:
        assert wire.send(GET + "Name: a\r\n b\r\n\r\n").read()["back"] == "c d"
    assert origin.requests[0]["name"] == "a b"


def test_empty_line_before_a_request_is_skipped(start):
    proxy, _ = start()
    with proxy.connect() as wire:
        assert wire.send("\r\n" + GET + "\r\n").read().status == 200


def test_chunk_extensions_and_trailers_are_dropped_both_ways(start):
    body = b"2;name=value\r\nhi\r\n0\r\nAuthorization: late\r\n\r\n"
    proxy, origin = start(lambda request: stream_head("text/plain") + body)
    with proxy.connect() as wire:
        answer = wire.send(CHUNKED.encode() + body).read()
    for message in (answer, origin.requests[0]):
        assert (message.body, message.trailers) == (b"hi", [])
        assert "late" not in message.all("authorization")


def test_streamed_upload_has_one_framing(start):
    proxy, origin = start(lambda request: reply(body=request.body))
    with proxy.connect() as wire:
        for byte in CHUNKED.encode() + chunk("one ") + chunk("two") + LAST_CHUNK:
            wire.send(bytes([byte]))
        assert wire.read().body == b"one two"
    assert len(origin.requests[0].all("content-length") + origin.requests[0].all("transfer-encoding")) == 1


@pytest.mark.parametrize(
    "method, status, framing, length",
    [
        ("HEAD", 200, {"Content-Length": 42}, "42"),
        ("HEAD", 200, {"Transfer-Encoding": "chunked"}, None),
        ("HEAD", 404, {"Content-Length": 42}, "42"),
        ("GET", 304, {"Content-Length": 42}, "42"),
        ("GET", 304, {"Transfer-Encoding": "chunked"}, None),
        ("GET", 204, {"Content-Length": 0}, None),
    ],
)
def test_bodiless_answers_carry_no_bytes(start, method, status, framing, length):
    proxy, origin = start(in_turn(reply(status, None, framing), reply(body="next")))
    with proxy.connect() as wire:
        head = wire.request("/api/x", method).head()
        assert (head.status, head["content-length"], head["transfer-encoding"]) == (status, length, None)
        assert wire.request("/api/x").read().body == b"next"
    assert len(origin.wires) == 1


def test_own_error_to_head_has_no_body(start):
    proxy, _ = start()
    with proxy.connect() as wire:
        assert wire.request("/nowhere", "HEAD").head().status == 404
        assert wire.request("/api/x").read().body == b"ok"


def test_answer_that_runs_to_the_close_is_chunked(start):
    proxy, _ = start(lambda request: [b"HTTP/1.0 200\r\n\r\nall of ", b"it", None])
    answer = proxy.call()
    assert (answer.line, answer["transfer-encoding"], answer.body) == ("HTTP/1.1 200 ", "chunked", b"all of it")
