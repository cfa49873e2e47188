"""The command line, as a newcomer meets it."""

import json
import re

import pytest

from proxy import KEYS, ROOT, penstock, until
from wire import reply

PROVIDERS = sorted({path.stem for path in (ROOT / "config/providers").iterdir()} - {"standard"})
ANY_PORTS = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]


def test_demo_shows_refusals_direct_and_none_proxied(tmp_path):
    result = penstock(tmp_path, "demo")
    direct, proxied = re.findall(r"^\w+ +[\d.]+ s +(\d+) +0$", result.stdout, re.M)
    assert (result.returncode, int(direct) > 50, proxied) == (0, True, "0")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("variable, keys", [("OPENAI_API_KEYS", KEYS[:2]), ("OPENAI_API_KEY", KEYS[:1])])
def test_serve_needs_no_file(serve, launch, variable, keys):
    origin = serve()
    proxy = launch({}, arguments=["serve", "OpenAI", *ANY_PORTS],
                   variables={variable: ", ".join(keys), "PENSTOCK_OPENAI_URL": origin.url})
    assert proxy.urls == {"openai": f"http://127.0.0.1:{proxy.port}/openai/v1"}
    assert [proxy.post("/openai/v1/x").status for _ in keys] == [200] * len(keys)
    assert (origin.keys, origin.requests[0].target) == (keys, "/v1/x")


@pytest.mark.parametrize(
    "arguments, words",
    [(["serve"], "name a provider"), (["serve", "openai"], "set OPENAI_API_KEYS"), (["serve", "opnai"], "use one of"),
     (["check"], "`penstock init PROVIDER` writes one"), (["serve", "-c", "."], "Is a directory")],
)
def test_mistake_gets_its_fix(tmp_path, arguments, words):
    result = penstock(tmp_path, *arguments)
    assert (result.returncode, words in result.stderr) == (1, True)


def test_port_in_use_is_named(start):
    proxy, _ = start()
    result = penstock(proxy.folder, "serve", "openai", "--listen", proxy.port, OPENAI_API_KEY="a")
    assert f"cannot listen on 127.0.0.1:{proxy.port}" in result.stderr


def test_help_has_examples_and_version_a_number(tmp_path):
    assert "penstock serve openai" in penstock(tmp_path, "--help").stdout
    assert re.fullmatch(r"penstock \d+\.\d+\.\d+\n", penstock(tmp_path, "--version").stdout)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_init_writes_a_file_that_checks(tmp_path, provider):
    assert penstock(tmp_path, "init", provider).returncode == 0
    assert "exists already" in penstock(tmp_path, "init", provider).stderr
    names = re.findall(r"(?:keys|url): \$\{(\w+)\}", (tmp_path / "penstock.yaml").read_text())
    assert f"variable {names[0]} is not set" in penstock(tmp_path, "check").stderr
    result = penstock(tmp_path, "check", **{name: "a,b" if "KEYS" in name else "http://127.0.0.1:1" for name in names})
    assert (result.returncode, "2 keys" in result.stdout) == (0, True)


def test_status_says_why_calls_wait_and_its_commands_act(start):
    proxy, origin = start(keys=KEYS[:2], limits=[{"requests": 1, "per": "3m"}])
    assert proxy.run("disable", "api", "key-1").returncode == 0
    assert proxy.post()["penstock-key"] == "key-2"
    with proxy.connect() as wire:
        wire.request("/api/x")
        proxy.await_queue(1)
        table = proxy.run("status").stdout
        assert "1 call is waiting because a configured request limit is used up." in table
        assert re.search(r"key-1 +disabled", table) and re.search(r"key-2 +active +1 +0 +0 of 1", table)
        assert json.loads(proxy.run("status", "--json").stdout)["upstreams"][0]["queued"] == 1
        proxy.run("enable", "api", "key-1")
        assert wire.read()["penstock-key"] == "key-1"
    assert "No such key" in proxy.run("disable", "api", KEYS[0]).stderr
    assert proxy.run("health").returncode == 0
    proxy.stop()
    assert "no proxy answers" in proxy.run("health").stderr


def test_access_log_has_a_line_for_each_call_and_keeps_text_as_text(start):
    proxy, _ = start(lambda request: reply(429, fields={"Retry-After": 60}) if request.key == KEYS[0] else reply(),
                     keys=KEYS, top={"log": {"format": "json", "access": True}})
    proxy.post('/api/a%22%0a%ff?secret=1')
    until(lambda: '"call"' in proxy.log)
    change, call = map(json.loads, proxy.log.splitlines())
    assert change.items() >= {"message": "key state changed", "key": "key-1", "state": "cooling"}.items()
    assert call.items() >= {"method": "POST", "path": '/a"\n?', "status": 200, "key": "key-2", "attempts": 2,
                            "ended_by": "upstream"}.items()
    assert call["wait_ms"] <= call["total_ms"]
