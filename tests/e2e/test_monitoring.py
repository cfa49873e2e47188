"""A real Prometheus scrapes a loaded proxy, and runs every query that is shipped."""

import json
import subprocess
import threading

import requests
import yaml

import stores
from origin import Bucket
from proxy import KEYS, ROOT, together, until
from wire import reply

RULES = ROOT / "docker/prometheus"


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], cwd=RULES, input=text, capture_output=True)
    return result.returncode, (result.stdout + result.stderr).decode()


def test_rules_pass_their_own_tests():
    for arguments in (["check", "config", "prometheus.yml"], ["test", "rules", "alerts_test.yml"]):
        status, output = promtool(*arguments)
        assert status == 0, output


def shipped_queries():
    alerts = yaml.safe_load((RULES / "alerts.yml").read_text())["groups"][0]["rules"]
    panels = json.loads((ROOT / "docker/grafana/dashboard.json").read_text())["panels"]
    # Without its threshold an alert's query has a value even when all is well.
    return [alert["expr"].rsplit(maxsplit=2)[0] for alert in alerts] + [
        target["expr"].replace("$upstream", ".*").replace("$__rate_interval", "1m")
        for panel in panels for target in panel["targets"]]


def test_every_query_has_data_under_load(start, cleanup, tmp_path):
    store, bucket, done = stores.Redis(tmp_path), Bucket(100, 20), threading.Event()
    cleanup.callback(store.close)
    proxy, origin = start(lambda request: reply(200 if bucket.take() else 429), keys=KEYS, top={"state": store.url},
                          limits=[{"requests": 100000, "per": "month", "match": {"path": '*"\\*'}},
                                  {"requests": 100000, "per": "day"}])
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [{
        "job_name": "penstock", "scrape_interval": "200ms",
        "static_configs": [{"targets": [f"127.0.0.1:{proxy.admin_port}"]}]}]}))
    address = f"127.0.0.1:{stores.free_port()}"
    prometheus = cleanup.enter_context(subprocess.Popen(
        ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"],
        cwd=tmp_path, stderr=subprocess.DEVNULL))
    cleanup.callback(prometheus.kill)
    session = cleanup.enter_context(requests.Session())
    session.trust_env = False

    def value_of(query):
        try:
            return session.get(f"http://{address}/api/v1/query", params={"query": query}).json()["data"]["result"]
        except requests.RequestException:
            return []

    def work(number):
        while number and not done.is_set():
            assert proxy.post().status == 200
        try:
            return number or [until(lambda: value_of(query)) for query in shipped_queries()]
        finally:
            done.set()

    together(work, 6)
    served = proxy.metric("requests_total", code=200)
    assert proxy.metric("attempts_total") == len(origin.requests) > served
    until(lambda: float(value_of("sum(penstock_requests_total)")[0]["value"][1]) == served)
    assert promtool("check", "metrics", text=proxy.admin("/metrics").body) == (0, "")
