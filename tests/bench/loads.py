"""The kinds of work. Each runs once against a proxy, and returns its figures by name."""

from __future__ import annotations

import contextlib
import json
import re
import select
import socket
import ssl
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from servers import Origin, Server, free_port, provider

Figures = dict[str, float]
Proxy = Callable[[Origin], contextlib.AbstractContextManager[Server]]
SECONDS = 3
EVENT = b'data: {"choices":[{"delta":{"content":"word"},"index":0}],"usage":null}\n\n'
MEGABYTE = bytes(range(256)) * 4096


def chat(size: int) -> bytes:
    text = "Some words, and a line.\n" * ((size - 80) // 25)
    return json.dumps({"model": "gpt-test", "max_tokens": 9, "messages": [{"content": text}]}).encode()


def post(path: str, size: int) -> bytes:
    return (f"POST /api{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            f"Content-Length: {size}\r\n\r\n").encode()


CALL = post("/x", 1024) + chat(1024).rjust(1024)


def connect(port: int) -> socket.socket:
    sock = socket.create_connection(("127.0.0.1", port))
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def read_until(sock: socket.socket, mark: bytes) -> None:
    data = b""
    while mark not in data:
        if not (more := sock.recv(65536)):
            raise ConnectionError(f"closed after {data!r}")
        data += more


def wrk(server: Server, folder: Path, seconds: int, size: int, connections: int, close: bool,
        faulty: bool = False) -> int:
    (folder / "body.json").write_bytes(chat(size))
    (folder / "post.lua").write_text('wrk.method = "POST"; wrk.body = io.open("body.json"):read("*a")')
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "20s", "-s", "post.lua",
               "-H", "Content-Type: application/json", *(["-H", "Connection: close"] if close else []),
               f"http://127.0.0.1:{server.port}/api/v1/chat/completions"]
    output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    if "Non-2xx" in output and not faulty:
        raise RuntimeError(output)
    return int(re.findall(r"(\d+) requests in", output)[0])


def requests(proxy: Proxy, origin: Origin, size: int = 1024, connections: int = 64, close: bool = False,
             meanwhile: Callable[[Server], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
             ) -> Figures:
    with proxy(origin) as server:
        wrk(server, origin.folder, 1, size, connections, close)
        with meanwhile(server), server.cpu() as cpu:
            count = wrk(server, origin.folder, SECONDS, size, connections, close)
        return {"user µs": cpu.user / count * 1e6, "total µs": cpu.total / count * 1e6}


def latency(proxies: dict[str, Proxy], origin: Origin) -> dict[str, Figures]:
    """At 1,000 calls a second, between direct calls. The machine's slow spells are short, so turns last 0.1 s."""
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(proxy(origin)).port for proxy in proxies.values()]
        direct, *proxied = (stack.enter_context(connect(port)) for port in [origin.port, *ports])
        times: dict[socket.socket, list[float]] = {sock: [] for sock in [direct, *proxied]}
        start = time.perf_counter()
        for number in range(2000 * 2 * SECONDS * len(proxied)):
            time.sleep(max(0, start + number / 2000 - time.perf_counter()))
            sock = proxied[number // 200 % len(proxied)] if number % 2 else direct
            began = time.perf_counter()
            sock.sendall(CALL)
            read_until(sock, b"}}")
            times[sock].append((time.perf_counter() - began) * 1e6)
    without, *others = (statistics.quantiles(each[100:], n=100) for each in times.values())
    return {who: {"p50 µs": through[49] - without[49], "p99 µs": through[98] - without[98]}
            for who, through in zip(proxies, others)}


@contextlib.contextmanager
def scripted(folder: Path, tls: bool) -> Iterator[tuple[Origin, Callable[[], socket.socket]]]:
    """A provider that the caller plays. The function accepts a connection."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    origin = Origin(folder, free_port(), tls)
    with socket.create_server(("127.0.0.1", origin.port), backlog=4096) as listener, contextlib.ExitStack() as stack:

        def accept() -> socket.socket:
            sock = listener.accept()[0]
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return stack.enter_context(context.wrap_socket(sock, server_side=True) if tls else sock)

        yield origin, accept


def streams(proxy: Proxy, folder: Path, count: int, rounds: int) -> Figures:
    chunk = b"%x\r\n%s\r\n" % (len(EVENT), EVENT)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    with scripted(folder, True) as (origin, accept), proxy(origin) as server, contextlib.ExitStack() as stack:
        pairs, before = [], 0
        for number in range(count + 1):
            client = stack.enter_context(connect(server.port))
            client.sendall(CALL)
            source = accept()
            read_until(source, b"]}")
            source.sendall(head + chunk)
            read_until(client, b"data")
            pairs.append((source, client))
            before = before or server.kilobytes()
        with server.cpu() as cpu:
            for _ in range(rounds):
                for source, _client in pairs:
                    source.sendall(chunk)
                for _source, client in pairs:
                    client.recv(65536)
        return {"KB a stream": (server.kilobytes() - before) / count, "µs an event": cpu.total / rounds / count * 1e6}


def transfer(proxy: Proxy, folder: Path, tls: bool, upload: bool, megabytes: int = 100, times: int = 5) -> Figures:
    size = megabytes << 20

    def send(sock: socket.socket, head: bytes, large: bool) -> None:
        sock.sendall(head)
        for _ in range(megabytes * large):
            sock.sendall(MEGABYTE)

    def receive(sock: socket.socket, large: bool) -> None:
        space = bytearray(1 << 20)
        left = size * large - len(sock.recv(65536).partition(b"\r\n\r\n")[2])
        while left > 0:
            if not (count := sock.recv_into(space)):
                raise ConnectionError(f"closed with {left} bytes to come")
            left -= count

    def provide() -> None:
        # Until it is closed, HAProxy 2.6 may hold back the end of a TLS answer.
        with accept() as sock:
            receive(sock, upload)
            send(sock, b"HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nConnection: close\r\n"
                       b"Content-Length: %d\r\n\r\n" % (size * (not upload)), not upload)

    with scripted(folder, tls) as (origin, accept), proxy(origin) as server, server.cpu() as cpu:
        for _ in range(times):
            threading.Thread(target=provide, daemon=True).start()
            with connect(server.port) as client:
                send(client, post("/large", size * upload), upload)
                receive(client, not upload)
        peak = server.kilobytes("VmHWM") / 1024
    return {"ms": cpu.total / times * 1e3, "peak MB": peak}


def admin(server: Server, request: str) -> bytes:
    with connect(server.admin_port) as sock:
        sock.sendall(f"{request} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        return sock.makefile("rb").read()


@contextlib.contextmanager
def scraping(server: Server) -> Iterator[None]:
    """Ten times a second."""
    done = threading.Event()

    def scrape() -> None:
        while not done.wait(0.1):
            admin(server, "GET /metrics")

    thread = threading.Thread(target=scrape)
    thread.start()
    yield
    done.set()
    thread.join()


def queued(proxy: Proxy, origin: Origin, count: int) -> Figures:
    with proxy(origin) as server, contextlib.ExitStack() as stack:
        admin(server, "POST /upstreams/api/pause")
        before, answers = server.kilobytes(), select.poll()
        with server.cpu() as cpu:
            for _ in range(count):
                client = stack.enter_context(connect(server.port))
                client.sendall(CALL)
                answers.register(client, select.POLLIN)
            while f'"queued":{count},'.encode() not in admin(server, "GET /status"):
                time.sleep(0.05)
            each = (server.kilobytes() - before) / count
            admin(server, "POST /upstreams/api/resume")
            while len(answers.poll()) < count:
                time.sleep(0.05)
        return {"KB a call": each, "total µs": cpu.total / count * 1e6}


def at_rest(proxy: Proxy, origin: Origin) -> Figures:
    began = time.perf_counter()
    with proxy(origin) as server:
        admin(server, "GET /readyz")
        start_up = time.perf_counter() - began
        time.sleep(0.5)
        before = server.wake_ups()
        time.sleep(SECONDS)
        return {"start-up ms": start_up * 1e3, "idle MB": server.kilobytes() / 1024,
                "wake-ups": server.wake_ups() - before}


def soak(proxy: Proxy, folder: Path) -> Figures:
    """A million calls to a provider that fails some, with a reload and a round of vanished clients each second."""
    figures, count = {}, 0
    with provider(folder, True, faulty=True) as origin, proxy(origin) as server:
        for mark in range(250_000, 1_000_001, 250_000):
            while count < mark:
                count += wrk(server, folder, 1, 1024, 64, False, faulty=True)
                admin(server, "POST /reload")
            figures[f"MB at {mark:,}"] = server.kilobytes() / 1024
    return figures
