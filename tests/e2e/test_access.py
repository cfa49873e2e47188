"""Who may spend keys, and who may use the admin port."""

import base64

import pytest

from proxy import KEYS, penstock

TOKEN = "web-token-123"
CLIENTS = {"clients": [{"name": "web", "token": TOKEN}]}
PAGES = [{"Origin": "https://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"},
         {"Host": "rebound.example"}]


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.mark.parametrize("keys", [KEYS, None])
def test_token_works_in_any_credential_position_and_is_never_forwarded(start, keys):
    proxy, origin = start(top=CLIENTS, keys=keys)
    for name, value in [("Authorization", f"Bearer {TOKEN}"), ("Authorization", f"token {TOKEN}"),
                        ("Authorization", basic(f"api:{TOKEN}")), ("Authorization", basic(f"{TOKEN}:")),
                        ("Proxy-Authorization", basic(f"web:{TOKEN}")), ("X-Api-Key", TOKEN), ("api-key", TOKEN),
                        ("x-goog-api-key", TOKEN)]:
        assert proxy.call(fields={name: value}).status == 200
        assert value not in origin.requests[-1].all(name)
    assert proxy.call(f"/api/x?a=1&key={TOKEN}").status == 200
    assert origin.requests[-1].target == "/x?a=1"


def test_wrong_token_and_wrong_upstream_are_refused(serve, launch):
    origin = serve()
    proxy = launch({"clients": [{"name": "web", "token": TOKEN, "upstreams": ["api"]}],
                    "upstreams": {name: {"url": origin.url, "keys": KEYS} for name in ("api", "other")}})
    assert [proxy.call(fields={"X-Api-Key": each}).status for each in ("", TOKEN[:-1], TOKEN + "4")] == [401] * 3
    assert proxy.call("/other/x", fields={"X-Api-Key": TOKEN}).status == 403
    assert origin.wires == []


def test_web_page_can_neither_spend_keys_nor_use_the_admin_port(start):
    proxy, origin = start()
    for fields in PAGES:
        assert proxy.post(fields=fields).status == 403
        assert proxy.admin("/status", fields=fields).status == 403
        assert proxy.admin("/upstreams/api/pause", "POST", fields).status == 403
    assert origin.wires == []
    assert proxy.post(fields={"Sec-Fetch-Mode": "cors"}).status == 200


def test_hosts_names_this_machine(start):
    proxy, _ = start(top={"hosts": ["Proxy.Example"]})
    assert proxy.call(fields={"Host": "proxy.example:8787"}).status == 200


def test_admin_token_guards_all_but_the_probes(start):
    proxy, _ = start(top={"admin": {"listen": "127.0.0.1:0", "token": "admin-secret"}})
    for path in ("/metrics", "/healthz", "/readyz"):
        assert proxy.admin(path, fields={"Host": "10.1.2.3.pod.example"}).status == 200
    for method, path in [("GET", "/"), ("GET", "/status"), ("POST", "/reload"), ("POST", "/upstreams/api/pause")]:
        tries = ["Bearer wrong", "Bearer admin-secret", basic("anyone:admin-secret")]
        assert [proxy.admin(path, method, {"Authorization": each}).status for each in tries] == [401, 200, 200]
    assert "PENSTOCK_ADMIN_TOKEN" in proxy.run("status").stderr
    assert proxy.run("status", PENSTOCK_ADMIN_TOKEN="admin-secret").returncode == 0


@pytest.mark.parametrize(
    "more, accepted", [("", False), ("allow_anonymous: true", True), ("clients: [{name: a, token: b}]", True)]
)
def test_listening_wider_needs_clients(tmp_path, more, accepted):
    (tmp_path / "penstock.yaml").write_text(f"listen: 0.0.0.0:8787\nupstreams: {{a: {{url: 'http://[::1]'}}}}\n{more}")
    result = penstock(tmp_path, "check")
    assert (result.returncode == 0, "penstock.yaml:1: anyone" in result.stderr) == (accepted, not accepted)
