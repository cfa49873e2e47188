"""A provider's server on loopback, scripted by the test."""

import contextlib
import socket
import struct
import threading
import time

from wire import Cut, Wire, reply

SO_TIMESTAMPNS = 35


class Origin:
    """Calls `handler(request)` for each request, on a thread for each connection.

    The handler returns the bytes of its answer, yields them in parts, or returns None to close the connection.
    It may use `request.wire` itself; with `eager`, it is called before the body has been read.
    `raw(socket)` takes whole connections instead.
    With `stamps`, `request.at` is when the kernel received the request, however late the thread woke.
    """

    def __init__(self, handler=None, tls=None, host="127.0.0.1", eager=False, port=0, raw=None, stamps=False):
        self.handler = handler or (lambda request: reply())
        self.tls, self.eager, self.raw, self.stamps = tls, eager, raw, stamps
        self.requests, self.wires = [], []
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.listener = socket.create_server((host, port), family=family, backlog=4096)
        self.listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, stamps)
        self.port = self.listener.getsockname()[1]
        name = "localhost" if tls else f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{name}:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def keys(self):
        return [request.key for request in self.requests]

    def close(self):
        for sock in [self.listener, *(wire.sock for wire in self.wires)]:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self.listener.accept()[:1], daemon=True).start()

    def _serve(self, sock):
        with contextlib.suppress(OSError, Cut):
            with Wire(self.tls.wrap_socket(sock, server_side=True) if self.tls else sock) as wire:
                self.wires.append(wire)
                if self.raw:
                    return self.raw(wire.sock)
                while wire.sock.fileno() >= 0 and self._answer(wire):
                    pass

    def _answer(self, wire):
        stamp = self.stamps and wire.sock.recvmsg(1, 64, socket.MSG_PEEK)[1]
        request = wire.head()
        request.wire, request.at = wire, seconds_in(stamp) if self.stamps else time.monotonic()
        if not self.eager:
            wire.finish(request)
        self.requests.append(request)
        answer = self.handler(request)
        for part in [answer] if answer is None or isinstance(answer, bytes) else answer:
            if part is None:
                return False
            wire.send(part)
        return True


def seconds_in(stamp):
    [(_, _, timespec)] = stamp
    seconds, nanoseconds = struct.unpack("ll", timespec)
    return seconds + nanoseconds / 1e9


def splice(near, far, before_answer=lambda: None):
    """Carries bytes both ways until the far side closes."""

    def pump(source, sink, before):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                before()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    threading.Thread(target=pump, args=(near, far, lambda: None), daemon=True).start()
    pump(far, near, before_answer)


def in_turn(*answers):
    """A handler that gives these answers in order, and then repeats the last."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


class Hold:
    """A handler that keeps its calls waiting until it is released."""

    def __init__(self, answer=reply()):
        self.answer, self.released = answer, threading.Event()

    def __call__(self, request):
        self.released.wait(60)
        return self.answer

    def release(self):
        self.released.set()


class Bucket:
    """A provider's own token bucket."""

    def __init__(self, rate, size, clock=time.monotonic):
        self.rate, self.size, self.level, self.clock = rate, size, size, clock
        self.seen, self.lock = clock(), threading.Lock()

    def take(self):
        with self.lock:
            now = self.clock()
            self.level, self.seen = min(self.size, self.level + (now - self.seen) * self.rate), now
            admitted = self.level >= 1
            self.level -= admitted
            return admitted


class Peak:
    """Counts how many threads are inside it at once."""

    def __init__(self):
        self.now, self.most, self.lock = 0, 0, threading.Lock()

    def __enter__(self):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)

    def __exit__(self, *_):
        with self.lock:
            self.now -= 1
