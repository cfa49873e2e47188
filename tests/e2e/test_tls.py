"""TLS on both sides, and the way out through a company's proxy."""

import base64
import socket
import ssl

import pytest

from origin import splice
from proxy import KEYS
from wire import Cut, connect, reply


def upstream(url, **more):
    return {"upstreams": {"api": {"url": url, "keys": KEYS[:1], **more}}}


def test_name_is_sent_and_sessions_are_resumed(serve, launch, authority):
    names, resumed, context = [], [], authority.server()
    context.sni_callback = lambda sock, name, _: names.append(name)

    def handler(request):
        resumed.append(request.wire.sock.session_reused)
        return reply(fields={"Connection": "close"})

    proxy = launch(upstream(serve(handler, context).url, ca_file=authority.file))
    assert [proxy.post().status for _ in range(4)] == [200] * 4
    assert (names, resumed) == (["localhost"] * 4, [False, True, True, True])


@pytest.mark.parametrize(
    "host, names, trusted, status",
    [
        ("127.0.0.1", "IP:127.0.0.1", True, 200),
        ("127.0.0.1", "DNS:localhost", True, 502),
        ("localhost", "DNS:other.example", True, 502),
        ("localhost", None, True, 502),
        ("localhost", "DNS:localhost", False, 502),
    ],
    ids=["address", "no address", "wrong name", "common name only", "unknown authority"],
)
def test_certificate_is_verified(serve, launch, authority, host, names, trusted, status):
    origin = serve(tls=authority.server(authority.issue("case", names, subject="localhost")))
    proxy = launch(upstream(f"https://{host}:{origin.port}", **{"ca_file": authority.file} if trusted else {}))
    answer = proxy.post()
    assert (answer.status, len(origin.requests)) == (status, int(status == 200))
    assert status == 200 or "tls_certificate_error" in answer["proxy-status"]


def test_system_authorities_are_trusted(serve, launch, authority):
    proxy = launch(upstream(serve(tls=authority.server()).url), variables={"SSL_CERT_FILE": authority.file})
    assert proxy.post().status == 200


def test_client_certificate_is_presented(serve, launch, authority):
    context = authority.server()
    context.verify_mode = ssl.CERT_REQUIRED
    origin = serve(lambda request: reply(body=str(request.wire.sock.getpeercert()["subject"])), context)
    identity = authority.issue("client", subject="the-proxy")
    assert b"the-proxy" in launch(upstream(origin.url, ca_file=authority.file, client_tls=identity)).post().body
    assert launch(upstream(origin.url, ca_file=authority.file)).post().status == 502


def test_clients_are_served_over_tls(start, authority):
    proxy, _ = start(lambda request: reply(body=request.body), top={"tls": authority.localhost})
    assert proxy.urls["api"].startswith("https://")
    with connect(proxy.port, tls=authority.client()) as wire:
        for size in (0, 10, 3_000_000):
            assert wire.request("/api/x", "POST", body=b"x" * size).read().body == b"x" * size
    with proxy.connect() as plain, pytest.raises((Cut, ConnectionError)):
        plain.request("/api/x").read()


def tunnel_to(port):
    """A company's proxy. Whatever name it is asked for, it connects to this loopback port."""

    def handler(request):
        with socket.create_connection(("127.0.0.1", port)) as onward:
            splice(request.wire.send(reply(200, None)).sock, onward)

    return handler


@pytest.mark.parametrize("named_by", ["setting", "HTTPS_PROXY", "https_proxy"])
def test_https_upstream_is_reached_through_a_tunnel(serve, launch, authority, named_by):
    origin = serve(tls=authority.server(authority.issue("far", "DNS:api.invalid")))
    company = serve(tunnel_to(origin.port))
    url = company.url.replace("//", "//me:p%40ss@")
    proxy = launch(upstream("https://api.invalid", ca_file=authority.file, **{"proxy": url} if named_by == "setting"
                            else {}), variables={named_by: url, "NO_PROXY": "other.invalid"})
    assert proxy.post().status == 200
    asked = company.requests[0]
    assert (asked.line, asked.key) == ("CONNECT api.invalid:443 HTTP/1.1", "")
    assert asked["proxy-authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert (origin.keys, origin.requests[0]["proxy-authorization"]) == (KEYS[:1], None)


def test_http_upstream_is_asked_of_the_company_proxy(serve, launch):
    company = serve()
    assert launch(upstream("http://api.invalid/v1"), variables={"HTTP_PROXY": company.url}).post().status == 200
    assert company.requests[0].target == "http://api.invalid/v1/x"


def test_company_proxy_that_refuses_is_named(serve, launch):
    answer = launch(upstream("https://api.invalid", proxy=serve(lambda request: reply(407)).url)).post()
    assert (answer.status, "outbound proxy answered 407" in answer.error) == (502, True)


def test_outbound_proxy_that_is_penstock_itself_is_ignored(start):
    proxy, origin = start()
    proxy.settings["listen"] = f"127.0.0.1:{proxy.port}"
    proxy.api["proxy"] = f"http://localhost:{proxy.port}"
    assert proxy.reload().status == 200
    assert (proxy.post().status, origin.requests[0].target) == (200, "/x")
