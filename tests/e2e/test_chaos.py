"""A seeded run of every fault at once, after which the promises must still hold.

CHAOS_CALLS and CHAOS_SEED make it longer or different.
"""

import collections
import contextlib
import os
import random
import socket
import threading
import time

import pytest

from proxy import KEYS, together, until
from wire import LAST_CHUNK, Cut, chunk, encode, reply, stream_head

CALLS = int(os.environ.get("CHAOS_CALLS", 2400))
SEED = int(os.environ.get("CHAOS_SEED", 1))
CLIENTS = 24
QUOTA = CALLS // 40

PROVIDER_FAULTS = ["none"] * 14 + ["reset", "close", "stall", "drip", "garbage", "cut", "close-after", "refuse", "echo",
                                   "500", "large", "interim"]
CLIENT_FAULTS = ["none"] * 12 + ["half head", "half body", "leave", "reset", "leave midway", "slow", "browser"]
UPSTREAMS = ["plain"] * 8 + ["secure"] * 8 + ["quota", "quota", "untrusted", "shut", "nameless"]


def answer_to(name, fault):
    return f"<{name}>".encode() * (40_000 if fault == "large" else 3)


class Provider:
    """Does to each call what its path asks, and records what it ran."""

    def __init__(self):
        self.ran, self.refused = collections.Counter(), set()
        self.lock = threading.Lock()
        self.wrong = []

    def __call__(self, request):
        _, upstream, name, fault = request.target.split("/")
        if request.key not in KEYS or request.body.strip(b".") not in (name.encode(), b""):
            self.wrong.append(request.line)
        with self.lock:
            if fault == "refuse" and name not in self.refused:
                self.refused.add(name)
                return reply(429, request.key, {"Retry-After": 0})
            self.ran[upstream, request.method, name] += 1
        return self.misbehave(request, fault, answer_to(name, fault))

    def misbehave(self, request, fault, body):
        if fault == "reset":
            request.wire.reset()
        elif fault == "stall":
            request.wire.closed()
        elif fault == "drip":
            yield from (bytes([byte]) for byte in stream_head() + chunk(body) + LAST_CHUNK)
            return
        yield from {
            "reset": [None], "close": [None], "stall": [None], "garbage": [random.Random(body).randbytes(200), None],
            "cut": [stream_head() + chunk(body), None], "close-after": [reply(body=body), None],
            "echo": [reply(400, request.key)], "500": [reply(500)],
            "interim": [b"HTTP/1.1 102 Processing\r\n\r\n", reply(body=body)],
        }.get(fault, [reply(body=body)])


class Client:
    def __init__(self, proxy, number):
        self.proxy, self.number, self.random = proxy, number, random.Random(f"{SEED} {number}")
        self.wire, self.outcomes = None, collections.Counter()

    def run(self):
        for call in range(CALLS // CLIENTS):
            self.wire = self.wire or self.proxy.connect()
            if not self.call(f"{self.number}-{call}"):
                self.wire.close()
                self.wire = None
        if self.wire:
            self.wire.close()
        return self.outcomes

    def call(self, name):
        """Returns whether the connection can be used again."""
        upstream, theirs, ours = map(self.random.choice, (UPSTREAMS, PROVIDER_FAULTS, CLIENT_FAULTS))
        method = self.random.choice(["POST", "POST", "GET"])
        body = name + "." * self.random.choice([0, 0, 3000, 100_000]) if method == "POST" else None
        fields = {"Host": "localhost", **({"Origin": "https://other.example"} if ours == "browser" else {})}
        text = encode(f"{method} /{upstream}/{upstream}/{name}/{theirs} HTTP/1.1", fields, body)
        if ours in ("half head", "half body", "leave", "reset"):
            self.wire.send(text[:{"half head": 20, "half body": -1}.get(ours)])
            time.sleep(self.random.choice([0, 0.002, 0.02]))
            if ours == "reset":
                self.wire.reset()
            return False
        answer = self.wire.send(text).head()
        while answer.status == 102:
            answer = self.wire.head()
        if ours == "leave midway":
            return False
        time.sleep(0.05 * (ours == "slow"))
        try:
            self.wire.finish(answer)
        except Cut:
            self.outcomes["cut"] += 1
            assert theirs in ("cut", "drip", "large")
            return False
        self.outcomes[answer.status] += 1
        assert not any(key in str(answer) for key in KEYS)
        assert answer.status != 200 or (theirs != "cut" and answer.body == answer_to(name, theirs))
        assert ours != "browser" or answer.status == 403
        return answer["connection"] != "close"


@pytest.mark.threads
def test_promises_hold_through_every_fault(serve, launch, authority, cleanup):
    provider = Provider()
    plain, secure = serve(provider), serve(provider, authority.server())
    shut = cleanup.enter_context(socket.socket())
    shut.bind(("127.0.0.1", 0))
    common = {"keys": KEYS, "timeouts": {"response": "300ms", "idle": "2s"}, "queue": {"max_wait": "2s"},
              "limits": [{"concurrent": 5}], "concurrency": {"controller": "fixed"}}
    failing = {**common, "retry": {"attempts": 1}}
    proxy = launch({"threads": 3, "body": {"memory": "16KB"}, "log": {"access": True}, "upstreams": {
        "plain": {**common, "url": plain.url},
        "secure": {**common, "url": secure.url, "ca_file": authority.file, "provider": "openai"},
        "quota": {**common, "url": plain.url, "limits": [{"requests": QUOTA, "per": "month", "scope": "upstream"}]},
        "untrusted": {**failing, "url": secure.url},
        "shut": {**failing, "url": f"http://127.0.0.1:{shut.getsockname()[1]}"},
        # The resolver refuses an empty label by itself, so no query leaves the machine.
        "nameless": {**failing, "url": "http://no..name"},
    }})
    at_rest = until(lambda: proxy.admin("/healthz") and len(proxy.descriptors()))
    done = threading.Event()

    def meddle():
        turns = random.Random(SEED)
        while not done.wait(0.1):
            for upstream in proxy.settings["upstreams"].values():
                upstream["keys"] = turns.sample(KEYS, turns.randint(1, 3))
            assert proxy.reload().status == proxy.admin("/metrics").status == proxy.admin("/status").status == 200
            for origin in (plain, secure):
                origin.requests.clear()
                origin.wires[:] = [wire for wire in origin.wires if wire.sock.fileno() >= 0]

    def play(number):
        if number == 0:
            return meddle()
        with contextlib.ExitStack() as stack:
            stack.callback(done.set)
            return sum(together(lambda each: Client(proxy, each).run(), CLIENTS), collections.Counter())

    outcomes = together(play, 2)[1]
    assert outcomes.keys() >= {200, 400, 403, 429, 500, 502, 504, "cut"}
    assert outcomes[200] > CALLS / 5
    assert provider.wrong == []
    assert [call for call, runs in provider.ran.items() if call[1] == "POST" and runs > 1] == []
    assert QUOTA / 2 < sum(runs for call, runs in provider.ran.items() if call[0] == "quota") <= QUOTA
    assert proxy.metric("key_state", state="invalid") == 0
    until(lambda: proxy.metric("in_flight") == proxy.metric("queue_depth") == proxy.metric("connections") == 0)
    until(lambda: len(proxy.descriptors()) <= at_rest)
    assert not any(key in proxy.log for key in KEYS)
    proxy.stop()
