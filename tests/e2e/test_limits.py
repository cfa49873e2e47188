"""Past each stated limit comes a clear refusal, and other clients are still served.

These run the optimised binary under a cap on its memory, which a sanitizer's own needs would pass.
"""

import contextlib
import gzip
import subprocess

import pytest

from origin import Hold
from proxy import RELEASE, together, until
from wire import LAST_CHUNK, Cut, chunk, reply, stream_head

pytestmark = pytest.mark.release_only

CAP = ["prlimit", f"--data={300 << 20}"]
MEGABYTE = b"x" * (1 << 20)


@pytest.fixture
def capped(start):
    """Starts a proxy, and checks at the end that it still serves."""
    started = []

    def capped(handler=None, **settings):
        def answer(request):
            return handler(request) if handler and request.target != "/alive" else reply()

        started.append(start(answer, process={"binary": RELEASE, "prefix": CAP}, **settings))
        return started[-1]

    yield capped
    until(lambda: started[0][0].call("/api/alive").status == 200)


@pytest.fixture(scope="module")
def bomb():
    return gzip.compress(b" " * (1 << 24)) * 64


def test_head_size(capped):
    proxy, _ = capped(lambda request: reply(fields={"Large": "x" * 70000}))
    assert proxy.post(fields={"Large": "x" * 70000}).status == 431
    assert proxy.post(fields={"Large": "x" * 60000}).status == 502


def test_body_size(capped):
    proxy, origin = capped(top={"body": {"max": "2MB"}})
    assert proxy.post(body=None, fields={"Content-Length": 1 << 40}).status == 413
    with proxy.connect() as wire:
        answer = wire.request("/api/x", "POST", {"Transfer-Encoding": "chunked"}).send(chunk(MEGABYTE) * 3).read()
    assert (answer.status, "body.max" in answer.error, origin.requests) == (413, True, [])
    assert proxy.post(body=MEGABYTE * 2).status == 200


def test_total_spool(capped):
    hold = Hold()
    proxy, origin = capped(hold, top={"body": {"total": "5MB"}})
    with proxy.connect() as first:
        first.request("/api/x", "POST", body=MEGABYTE * 3)
        until(lambda: origin.requests)
        answer = proxy.post(body=MEGABYTE * 3)
        assert (answer.status, answer["retry-after"], "body.total" in answer.error) == (503, "1", True)
        hold.release()
        assert first.read().status == 200
    assert proxy.post(body=MEGABYTE * 3).status == 200


def test_many_waiting_bodies_go_to_disk(capped, cleanup):
    proxy, _ = capped()
    proxy.run("pause", "api")
    wires = [cleanup.enter_context(proxy.connect()).request("/api/x", "POST", body=MEGABYTE) for _ in range(400)]
    proxy.await_queue(400)
    proxy.run("resume", "api")
    assert {wire.read().status for wire in wires} == {200}


def test_json_nesting(capped):
    proxy, _ = capped(provider="openai")
    assert proxy.post(body="[" * 500 + "]" * 500).status == 200
    answer = proxy.post(body="[" * 1_000_000)
    assert (answer.status, "512 levels" in answer.error) == (400, True)


def test_decompressed_size(capped, bomb):
    def handler(request):
        if request.target == "/stream":
            return stream_head(**{"Content-Encoding": "gzip"}) + chunk(bomb) + LAST_CHUNK
        return reply(400, bomb[:-20000], {"Content-Encoding": "gzip"}) if request.method == "GET" else reply()

    proxy, origin = capped(handler, provider="openai")
    for path in ("/api/stream", "/api/error"):
        with pytest.raises(Cut):
            proxy.call(path)
    assert proxy.post(body=bomb, fields={"Content-Encoding": "gzip"}).status == 200
    assert origin.requests[-1].body == bomb
    large = gzip.compress(b'{"max_tokens": 5000, "text": "%s"}' % (b"a " * 2_000_000))
    proxy.api["limits"] = [{"tokens": 1000, "per": "1m"}]
    proxy.reload()
    assert proxy.post(body=large, fields={"Content-Encoding": "gzip"}).status == 429


def test_connections(capped):
    proxy, _ = capped(top={"connections": {"max": 5}})
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(proxy.connect()) for _ in range(6)]
        answer = wires.pop().read()
        assert (answer.status, "connections.max" in answer.error) == (503, True)
        assert {wire.request("/api/x").read().status for wire in wires} == {200}


def test_queue(capped):
    proxy, _ = capped(queue={"max_size": 50})
    proxy.run("pause", "api")

    def call(number):
        if number > 0:
            return proxy.call().status
        until(lambda: proxy.metric("requests_total", code=429) == 30)
        proxy.run("resume", "api")

    statuses = together(call, 81)
    assert (statuses.count(200), statuses.count(429)) == (50, 30)


def test_scopes_that_clients_invent(capped):
    proxy, origin = capped(limits=[{"requests": 5, "per": "1h", "by": "model"}], top={"state": "none"})

    def invent(thread):
        with proxy.connect() as wire:
            for number in range(20000):
                answer = wire.request("/api/x", "POST", body={"model": f"{thread}-{number}-{'x' * 200}"}).read()
                origin.requests.clear()
                if answer.status != 200:
                    return answer.error

    assert all("too many different models" in error for error in together(invent, 4))
    assert proxy.post(body={"model": f"0-0-{'x' * 200}"}).status == 200
    assert len(proxy.admin("/metrics").body) < 20000


@pytest.mark.parametrize(
    "text, words",
    [
        ("#" * (17 << 20), "over 16 MB"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "fewer aliases"),
        ("a: &a [*a]", "fewer aliases"),
        ("a: " + "[" * 100000, "not valid YAML"),
        ("a: [" + "x," * 7_000_000 + "]", "500,000 values"),
    ],
    ids=["size", "aliases", "cycle", "nesting", "values"],
)
def test_configuration(tmp_path, text, words):
    (tmp_path / "penstock.yaml").write_text(text)
    result = subprocess.run([*CAP, RELEASE, "check"], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (result.returncode, words in result.stderr) == (1, True)


def test_running_out_of_descriptors_sheds_load_and_recovers(capped):
    hold = Hold()
    proxy, origin = capped(hold)
    with proxy.limited(descriptors=len(proxy.descriptors()) + 20), contextlib.ExitStack() as stack:
        wires = [stack.enter_context(proxy.connect()) for _ in range(40)]
        for wire in wires:
            wire.request("/api/x", "POST", {"Connection": "close"}, "data")
        hold.release()
        statuses = []
        for wire in wires:
            statuses.append(wire.read().status)
            wire.close()
    assert set(statuses) <= {200, 502, 503}
    assert statuses.count(200) == len(origin.requests)


def test_running_out_of_disk_refuses_large_bodies_only(capped):
    proxy, _ = capped()
    with proxy.limited(file_size=2 << 20):
        answer = proxy.post(body=MEGABYTE * 3)
        assert (answer.status, "body.directory" in answer.error) == (503, True)
        assert proxy.post().status == 200
    assert proxy.post(body=MEGABYTE * 3).status == 200
