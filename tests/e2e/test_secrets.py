"""Plants keys, has a provider repeat them in every way, and searches everything that the proxy puts out."""

import base64
import contextlib
import gzip
import json
import urllib.parse
import zlib

import brotli
import pytest
import zstandard

from proxy import penstock, until
from wire import LAST_CHUNK, Cut, chunk, reply, stream_head

PLANTED = ["sk-planted/first+key=Zq81", "sk-planted/second+key=Xw27"]
TOKENS = ["client-token-Vb93kk", "admin-token-Tr55mm"]
CODINGS = {"identity": (bytes, bytes), "gzip": (gzip.compress, gzip.decompress),
           "br": (brotli.compress, brotli.decompress), "zstd": (zstandard.compress, zstandard.decompress),
           "deflate": (lambda data: zlib.compress(data, wbits=-15), lambda data: zlib.decompress(data, -15)),
           "gzip,br": (lambda data: brotli.compress(gzip.compress(data)),
                       lambda data: gzip.decompress(brotli.decompress(data)))}


def forms(secret):
    return [secret, urllib.parse.quote(secret, safe=""), urllib.parse.quote(secret), secret.replace("/", "\\/"),
            base64.b64encode(f"api:{secret}".encode()).decode()]


def leaks(output):
    output = output if isinstance(output, str) else output.decode("latin-1")
    return [form for secret in PLANTED + TOKENS for form in forms(secret) if form in output]


def echo(request):
    """Repeats the request, and the key as it came and decoded."""
    _, status, coding, manner = request.target.partition("?")[0].split("/")[:4]
    carried = request.target + " " + (request["authorization"] or "")
    key = next(key for key in PLANTED if any(form in carried for form in forms(key)))
    said = f"{carried} {' '.join(forms(key)[:4])}"
    body, fields = CODINGS[coding][0](json.dumps({"error": {"message": said}}).encode()), {"Content-Encoding": coding}
    if manner == "head":
        return reply(int(status), "", {"Location": said, "X-Debug": said}).replace(b"Status", key.encode(), 1)
    if manner == "whole":
        return reply(int(status), body, fields)
    head = stream_head(**fields).replace(b"200", status.encode(), 1)
    return [head, *(chunk(body[at:at + 7]) for at in range(0, len(body), 7)), LAST_CHUNK]


def received(proxy, path):
    """All that a client can make of an answer, however it ends."""
    with proxy.connect() as wire:
        head, body = wire.request(path, "POST", {"X-Api-Key": TOKENS[0]}, "data").head(), b""
        with contextlib.suppress(Cut):
            for piece in wire.pieces(head):
                body += piece
            body = CODINGS[head["content-encoding"] or "identity"][1](body)
        return f"{head.line} {head.fields} {body.decode('latin-1')}"


@pytest.mark.parametrize("log_format", ["text", "json"])
@pytest.mark.parametrize("auth", [None, {"query": "key"}, {"basic": "api"}], ids=str)
def test_no_output_holds_a_secret(start, auth, log_format):
    top = {"log": {"access": True, "format": log_format}, "clients": [{"name": "app", "token": TOKENS[0]}],
           "admin": {"listen": "127.0.0.1:0", "token": TOKENS[1]}}
    proxy, origin = start(echo, top=top, auth=auth, keys=PLANTED, limits=[{"requests": 9999, "per": "month"}],
                          retry={"refusals": 1}, concurrency={"controller": "fixed"},
                          answers=[{"status": 402, "means": "quota_exhausted"}])
    outputs = [received(proxy, f"/api/{status}/{coding}/{manner}?token={TOKENS[0]}")
               for status in (200, 400, 401, 500) for coding in CODINGS for manner in ("head", "whole", "pieces")]
    assert sum("****" in each for each in outputs) >= 40
    proxy.api["retry"] = {}
    proxy.save()
    proxy.run("reload", PENSTOCK_ADMIN_TOKEN=TOKENS[1])
    outputs += [received(proxy, "/api/402/gzip/whole"), received(proxy, f"/api/{TOKENS[0]}")]
    assert "Its last answer: 402" in outputs[-2]
    outputs += [proxy.admin(path, fields={"Authorization": f"Bearer {TOKENS[1]}"}).body
                for path in ("/metrics", "/status", "/")]
    outputs += [proxy.run("status", PENSTOCK_ADMIN_TOKEN=TOKENS[1]).stdout, penstock(proxy.folder, "check").stdout]
    proxy.stop()
    outputs += [proxy.banner, *(path.read_bytes() for path in proxy.folder.iterdir() if path != proxy.file)]
    assert "key state changed" in proxy.log
    assert [leak for output in outputs for leak in leaks(output)] == []


def test_compressed_stream_is_cut_before_the_first_half_of_a_key(start):
    def handler(request):
        packer = zlib.compressobj()
        halves = [packer.compress(text.encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
                  for text in ("data: " + request.key[:-1], request.key[-1])]
        return [stream_head(**{"Content-Encoding": "deflate"}), *map(chunk, halves), LAST_CHUNK]

    proxy, _ = start(handler, keys=PLANTED)
    with proxy.connect() as wire, pytest.raises(Cut):
        next(wire.pieces(wire.request("/api/x").head()))


def test_spooled_body_has_no_name_and_is_private(start):
    proxy, _ = start(top={"body": {"memory": "1KB"}})
    with proxy.connect() as wire:
        wire.request("/api/x", "POST", {"Content-Length": 9000}).send("x" * 5000)
        spool = until(lambda: [each for each in proxy.descriptors() if "(deleted)" in str(each.resolve())])[0]
        assert (spool.stat().st_nlink, spool.stat().st_mode & 0o077) == (0, 0)


@pytest.mark.parametrize(
    "text",
    [
        "upstreams: {a: {url: 'https://me:KEY@example.com'}}",
        "upstreams: {a: {provider: KEY}}",
        "upstreams: {a: {provider: openai, KEY: 1}}",
        "upstreams: {a: {provider: openai, keys_file: KEY}}",
        "upstreams: {a: {provider: openai, keys: [{name: KEY, value: KEY}]}}",
        'upstreams: {a: {provider: openai, keys: ["KEY\\r\\nX-Injected: 1"]}}',
        "upstreams: {a: {provider: openai, keys: [*KEY]}}",
        "upstreams: {a: {provider: openai, limits: [{requests: '${SECRET}', per: KEY}]}}",
        "upstreams: {a: {provider: '${SECRET}', keys_file: '${SECRET}'}}",
        "upstreams: {a: {provider: openai, keys: [KEY}}",
    ],
)
def test_configuration_errors_repeat_no_secret(tmp_path, text):
    (tmp_path / "penstock.yaml").write_text(text.replace("KEY", PLANTED[0]))
    result = penstock(tmp_path, "check", SECRET=PLANTED[1])
    assert (result.returncode, result.stderr[:16]) == (1, "penstock.yaml:1:")
    assert leaks(result.stdout + result.stderr) == []


@pytest.mark.parametrize("size", [1, 3_000_000])
def test_clients_token_is_taken_out_of_a_slack_form(start, size):
    proxy, origin = start(provider="slack")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert proxy.post("/api/chat.postMessage", f"token=xoxb-own&channel=C&text={'x' * size}", form).status == 200
    assert origin.requests[0].body == b"channel=C&text=" + b"x" * size
