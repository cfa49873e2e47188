"""HTTP/1.1 on a bare socket, so that a test controls and sees every byte."""

import json
import socket
from dataclasses import dataclass, field

PATIENCE = 60


class Cut(Exception):
    """The peer closed the connection before the message was complete."""


@dataclass
class Message:
    line: str
    fields: list
    body: bytes = b""
    trailers: list = field(default_factory=list)

    def all(self, name):
        return [value for each, value in self.fields if each.lower() == name.lower()]

    def __getitem__(self, name):
        return next(iter(self.all(name)), None)

    @property
    def status(self):
        return int(self.line.split()[1])

    @property
    def method(self):
        return self.line.split()[0]

    @property
    def target(self):
        return self.line.split()[1]

    @property
    def key(self):
        return (self["authorization"] or "").removeprefix("Bearer ")

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json["error"]["message"]


def encode(line, fields=(), body=b""):
    """A whole message. A dict or list becomes JSON; a body of None has no Content-Length."""
    fields = list(fields.items() if isinstance(fields, dict) else fields)
    if isinstance(body, (dict, list)):
        body = json.dumps(body)
        fields.append(("Content-Type", "application/json"))
    if isinstance(body, str):
        body = body.encode()
    if body is not None:
        fields.append(("Content-Length", len(body)))
    head = "".join(f"{name}: {value}\r\n" for name, value in fields)
    return f"{line}\r\n{head}\r\n".encode() + (body or b"")


def reply(status=200, body=b"ok", fields=()):
    return encode(f"HTTP/1.1 {status} Status", fields, body)


def stream_head(kind="text/event-stream", **fields):
    return reply(200, None, {"Content-Type": kind, "Transfer-Encoding": "chunked", **fields})


def chunk(data):
    data = data.encode() if isinstance(data, str) else data
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(data, name=None):
    text = data if isinstance(data, str) else json.dumps(data)
    return chunk((f"event: {name}\n" if name else "") + f"data: {text}\n\n")


LAST_CHUNK = chunk(b"")


class Wire:
    def __init__(self, sock):
        self.sock = sock
        sock.settimeout(PATIENCE)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = sock.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.sock.close()

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        self.close()

    def send(self, data):
        self.sock.sendall(data.encode("latin-1") if isinstance(data, str) else data)
        return self

    def request(self, target, method="GET", fields=(), body=None):
        return self.send(encode(f"{method} {target} HTTP/1.1", {"Host": "localhost", **dict(fields)}, body))

    def exactly(self, count):
        data = self.file.read(count)
        if len(data) < count:
            raise Cut
        return data

    def _line(self):
        line = self.file.readline()
        if not line.endswith(b"\r\n"):
            raise Cut
        return line[:-2].decode("latin-1")

    def _fields(self):
        return [(name, value.strip()) for name, _, value in (line.partition(":") for line in iter(self._line, ""))]

    def head(self):
        return Message(self._line(), self._fields())

    def pieces(self, message):
        """The body of `message`, as it arrives."""
        if message["transfer-encoding"]:
            while size := int(self._line(), 16):
                yield self.exactly(size + 2)[:-2]
            message.trailers = self._fields()
        elif message["content-length"]:
            left = int(message["content-length"])
            while left:
                piece = self.exactly(min(left, 1 << 18))
                left -= len(piece)
                yield piece
        elif message.line.startswith("HTTP/") and message.status >= 200 and message.status not in (204, 304):
            yield self.file.read()

    def finish(self, message):
        message.body = b"".join(self.pieces(message))
        return message

    def read(self):
        return self.finish(self.head())

    def closed(self):
        """Waits for the next byte or the end, and says whether it was the end."""
        try:
            return self.file.read(1) == b""
        except ConnectionError:
            return True


def connect(port, host="127.0.0.1", tls=None):
    sock = socket.create_connection((host, port), PATIENCE)
    return Wire(tls.wrap_socket(sock, server_hostname="localhost") if tls else sock)
