"""Targets, fields and signing: RFC 9110, section 7."""

import base64
import socket

import pytest

from proxy import KEYS
from wire import Wire, connect, reply


def test_path_and_query_go_unchanged_below_the_url(serve, launch):
    origin = serve()
    proxy = launch({"upstreams": {"api": {"url": origin.url + "/v2/", "keys": KEYS}}})
    targets = ["/a%2Fb//c;d=%7e?x=%20+&&y&x=?", "/a/../b", "/", "?", ""]
    for target in targets:
        assert proxy.call("/api" + target).status == 200
    assert [each.target for each in origin.requests] == ["/v2" + target for target in targets]
    assert origin.requests[0].all("host") == [f"127.0.0.1:{origin.port}"]


@pytest.mark.parametrize("path", ["/..", "/a/../../b", "/%2e%2e/b", "/..%2fb", "/..;/b", "/..\\b", "/%252e%252e/b"])
def test_no_path_climbs_out(start, path):
    proxy, origin = start()
    assert proxy.call("/api" + path).status == 400
    assert origin.requests == []


def test_port_of_its_own_takes_no_prefix(start):
    proxy, origin = start(listen="127.0.0.1:0")
    assert proxy.urls["api"] == f"http://127.0.0.1:{proxy.port}"
    assert proxy.call("/shrink").status == 200
    assert origin.requests[0].target == "/shrink"


def test_absolute_form_is_served_for_upstreams_alone(start, serve):
    proxy, origin = start()
    stranger = serve()
    answer = proxy.call(f"{origin.url}/x?y", fields={"Host": "wrong.example"})
    assert answer["via"].startswith("1.1 penstock")
    assert (origin.requests[0].target, origin.requests[0]["host"]) == ("/x?y", f"127.0.0.1:{origin.port}")
    assert proxy.call(f"{stranger.url}/x").status == 404
    assert proxy.call(f"http://user@127.0.0.1:{origin.port}/x").status == 400
    assert (len(origin.requests), stranger.wires) == (1, [])


def test_unknown_upstream_names_the_known_ones(start):
    proxy, _ = start()
    answer = proxy.call("/v1/chat")
    assert (answer.status, answer["x-should-retry"]) == (404, "false")
    assert "/api" in answer.error


def test_hop_by_hop_fields_stop_here(start):
    hops = {"Connection": "X-Hop, Authorization", "X-Hop": "1", "Keep-Alive": "timeout=9", "Proxy-Connection": "a",
            "TE": "trailers", "Upgrade": "h2c", "Proxy-Authorization": "Basic eDp5", "Penstock-Priority": "high"}
    proxy, origin = start(lambda request: reply(fields=hops))
    answer = proxy.call(fields=hops)
    assert [name for name in hops if origin.requests[0][name] or answer[name]] == []
    assert origin.requests[0].key == KEYS[0]


def test_unknown_and_repeated_fields_keep_their_order(start):
    fields = [("X-Odd", "1"), ("Set-Cookie", "a=1"), ("x-odd", "2"), ("Set-Cookie", "b=2")]
    proxy, origin = start(lambda request: reply(fields=fields))
    with proxy.connect() as wire:
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields)
        answer = wire.send(f"GET /api/x HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n").read()
    for message in (answer, origin.requests[0]):
        assert [each for each in message.fields if each in fields] == fields


def test_answer_is_dated_and_stamped(start):
    proxy, _ = start()
    answer = proxy.call()
    assert answer["date"].endswith(" GMT")
    assert (answer["penstock-key"], answer["penstock-attempts"]) == ("key-1", "1")
    assert answer["server-timing"].startswith("queue;dur=")


def test_trace_context_passes_through(start):
    trace = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "tracestate": "a=b"}
    proxy, origin = start()
    proxy.call(fields=trace)
    assert {name: origin.requests[0][name] for name in trace} == trace


def test_via_is_added_last_and_stops_a_loop(start):
    proxy, origin = start()
    proxy.call(fields={"Via": "1.0 earlier"})
    earlier, own = origin.requests[0].all("via")
    assert (earlier, own[:12]) == ("1.0 earlier", "1.1 penstock")
    proxy.api["url"] = f"http://127.0.0.1:{proxy.port}/api"
    proxy.reload()
    assert proxy.post().status == 508


def test_max_forwards_counts_down_on_options(start):
    proxy, origin = start()
    assert proxy.call(method="OPTIONS", fields={"Max-Forwards": 0}).status == 200
    assert proxy.call("*", "OPTIONS").status == 200
    proxy.call(method="OPTIONS", fields={"Max-Forwards": 3})
    assert [each["max-forwards"] for each in origin.requests] == ["2"]


def test_trace_and_connect_get_a_405_that_says_why(start):
    proxy, origin = start()
    trace, tunnel = proxy.call(method="TRACE"), proxy.call(f"127.0.0.1:{origin.port}", "CONNECT")
    assert (trace.status, tunnel.status, origin.wires) == (405, 405, [])
    assert "repeat the key" in trace.error and "base URL" in tunnel.error


def test_redirect_is_not_followed(start, serve):
    elsewhere = serve()
    proxy, _ = start(lambda request: reply(307, fields={"Location": elsewhere.url}))
    answer = proxy.call()
    assert (answer.status, answer["location"], elsewhere.wires) == (307, elsewhere.url, [])


@pytest.mark.parametrize(
    "auth, target, field, value",
    [
        (None, "/x?a=1&api_key=mine", "authorization", "Bearer a/b+c=secret"),
        ({"header": "X-Token"}, "/x?a=1&api_key=mine", "x-token", "a/b+c=secret"),
        ({"basic": "api"}, "/x?a=1&api_key=mine", "authorization",
         "Basic " + base64.b64encode(b"api:a/b+c=secret").decode()),
        ({"query": "api_key"}, "/x?a=1&api_key=a%2Fb%2Bc%3Dsecret", "authorization", None),
    ],
)
def test_pool_key_replaces_the_clients_own(start, auth, target, field, value):
    proxy, origin = start(auth=auth, keys=["a/b+c=secret"])
    proxy.call("/api/x?a=1&api_key=mine", fields={"Authorization": "Bearer mine", "X-Api-Key": "mine", field: "mine"})
    request = origin.requests[0]
    assert (request.target, request[field]) == (target, value)
    assert not any("mine" in text for _, text in request.fields)


def test_without_keys_the_clients_credentials_pass(start):
    proxy, origin = start(keys=None)
    assert proxy.call(fields={"Authorization": "Bearer mine"})["penstock-key"] is None
    assert origin.keys == ["mine"]


def test_key_has_its_own_url_and_headers(serve, launch):
    east, west = serve(), serve()
    keys = [{"value": KEYS[0], "url": east.url + "/east", "headers": {"X-Region": "east"}},
            {"value": KEYS[1], "url": west.url + "/west"}]
    proxy = launch({"upstreams": {"api": {"keys": keys, "headers": {"X-Region": "any"}}}})
    for _ in keys:
        proxy.call(fields={"X-Region": "mine"})
    assert [(each.target, each.key, each.all("x-region")) for each in east.requests + west.requests] == [
        ("/east/x", KEYS[0], ["east"]), ("/west/x", KEYS[1], ["any"])]


def test_ipv6_on_both_sides(serve, launch):
    try:
        origin = serve(host="::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    proxy = launch({"listen": "[::1]:0", "upstreams": {"api": {"url": origin.url, "keys": KEYS}}})
    with connect(proxy.port, "::1") as wire:
        assert wire.request("/api/x", fields={"Host": f"[::1]:{proxy.port}"}).read().status == 200
    assert origin.requests[0]["host"] == f"[::1]:{origin.port}"


def test_unix_socket_is_served_and_survives_a_crash(start):
    proxy, _ = start(top={"listen": "unix:p.sock"})
    proxy.kill()
    proxy.start()
    path = proxy.folder / "p.sock"
    with Wire(socket.socket(socket.AF_UNIX)) as wire:
        wire.sock.connect(str(path))
        assert wire.request("/api/x").read().status == 200
    assert path.stat().st_mode & 0o007 == 0
    proxy.stop()
    assert not path.exists()
