"""Several real processes on one real Redis."""

import contextlib
import threading
import time

import pytest

import stores
from origin import Bucket, Hold, Peak
from proxy import KEYS, together, until
from wire import Cut, reply

BRIEFLY = {"Penstock-Max-Wait": "2s"}


@pytest.fixture
def redis(cleanup, tmp_path):
    return lambda *lines, **more: cleanup.enter_context(contextlib.closing(stores.Redis(tmp_path, *lines, **more)))


@pytest.fixture
def fleet(serve, launch):
    def fleet(state, handler=None, count=3, **settings):
        origin = serve(handler, stamps=True)
        upstream = {"url": origin.url, "keys": KEYS[:1], **settings}
        return [launch({"state": state, "threads": 2, "upstreams": {"api": upstream}}) for _ in range(count)], origin

    return fleet


def spend_all(proxies):
    def spend(number):
        served = 0
        while proxies[number % len(proxies)].post().status == 200:
            served += 1
        return served

    return sum(together(spend, 3 * len(proxies)))


def await_store(proxies, up=1):
    until(lambda: all(proxy.metric("store_up") == up for proxy in proxies))


@pytest.mark.parametrize(
    "limit, served",
    [({"requests": 300, "per": "month"}, 300), ({"requests": 40, "per": "1h"}, 40),
     ({"requests": 1, "per": "1h", "burst": 40}, 40), ({"requests": 40, "per": "1h", "by": "model"}, 40)],
    ids=str,
)
def test_replicas_use_one_allowance_to_its_last_call(redis, fleet, limit, served):
    proxies, origin = fleet(redis().url, limits=[limit])
    assert (spend_all(proxies), len(origin.requests)) == (served, served)
    assert [proxy.metric("replicas") for proxy in proxies] == [3] * 3


def test_any_replica_can_use_the_next_call_without_waiting(redis, fleet):
    proxies, _ = fleet(redis().url, limits=[{"requests": 5, "per": "1h"}])
    until(lambda: all(proxy.metric("replicas") == 3 for proxy in proxies))
    assert [proxies[number % 3].post(fields=BRIEFLY).status for number in range(7)] == [200] * 5 + [429] * 2


def test_token_estimates_are_refunded_to_all(redis, fleet):
    proxies, _ = fleet(redis().url, lambda request: reply(body={"usage": {"prompt_tokens": 100}}),
                       limits=[{"tokens": 1000, "per": "1h"}])
    for proxy in proxies:
        until(lambda: proxy.post(fields={"Penstock-Cost": 700}).status == 200)
    until(lambda: [proxy.metric("quota_remaining") for proxy in proxies] == [700] * 3)


@pytest.mark.threads
def test_concurrency_cap_is_shared_and_no_replica_starves(redis, fleet):
    peak = Peak()

    def handler(request):
        with peak:
            time.sleep(0.01)
        return reply()

    proxies, _ = fleet(redis().url, handler, limits=[{"concurrent": 2}])
    assert set(together(lambda number: proxies[number % 3].post().status, 300, threads=15)) == {200}
    assert peak.most == 2


def test_dead_replicas_slot_expires_and_a_stopped_ones_leases_return(redis, fleet):
    hold = Hold()
    proxies, origin = fleet({"url": redis().url, "grace": "3s"}, hold,
                            limits=[{"concurrent": 1}, {"requests": 1000, "per": "month"}])
    with proxies[0].connect() as wire:
        wire.request("/api/x")
        until(lambda: origin.requests)
        assert proxies[1].post(fields={"Penstock-Max-Wait": "500ms"}).status == 429
        proxies[0].kill()
    hold.release()
    assert {proxies[1].post().status for _ in range(100)} == {200}
    proxies[1].stop()
    until(lambda: proxies[2].metric("replicas") == 1 and
          proxies[2].metric("quota_remaining", limit="1000 requests per month") in (898, 899))


def test_cooldowns_dead_keys_and_operators_reach_the_others(redis, fleet, launch):
    answers = {KEYS[0]: reply(401, {"error": {"code": "invalid_api_key"}}),
               KEYS[1]: reply(429, "", {"Retry-After": 900})}
    proxies, origin = fleet(redis().url, lambda request: answers.get(request.key, reply()), provider="openai",
                            keys=[*KEYS, "sk-fourth"])
    assert proxies[0].post().status == 200
    # News arrives in order, so whoever has heard of this has heard of the cooldown.
    proxies[0].run("disable", "api", "key-4")
    proxies.append(launch(proxies[0].settings))
    for proxy in proxies:
        until(lambda: proxy.key_states()[::3] == ["invalid", "disabled"])
        assert proxy.post()["penstock-attempts"] == "1"
    assert origin.keys == KEYS + KEYS[2:] * 4


def test_reported_and_learned_limits_reach_the_others(redis, fleet):
    store, bucket = redis(), Bucket(50, 10)
    proxies, _ = fleet(store.url, lambda request: reply(200 if bucket.take() else 429), count=2)
    together(lambda _: proxies[0].post(), 100, threads=20)
    proxies[1].post()
    until(lambda: proxies[1].status()["keys"][0]["limits"])
    last = reply(fields={"X-RateLimit-Limit": 60, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 3000})
    proxies, origin = fleet(store.url + "/1", lambda request: last, count=2)
    assert proxies[0].post().status == 200
    until(lambda: proxies[1].metric("quota_remaining") == 0 and proxies[1].post(fields=BRIEFLY).status == 429)


@pytest.mark.threads
def test_follow_up_and_session_may_come_to_any_replica(redis, fleet):
    def handler(request):
        return reply(body={"id": f"file-{len(origin.requests)}"})

    proxies, origin = fleet(redis().url, handler, provider="openai", keys=KEYS)
    for number in range(12):
        made = proxies[0].post("/api/v1/files")
        assert proxies[1 + number % 2].call(f"/api/v1/files/{made.json['id']}")["penstock-key"] == made["penstock-key"]
        assert len({proxy.call(fields={"Penstock-Session": number})["penstock-key"] for proxy in proxies}) == 1


def test_store_never_holds_a_key(redis, fleet):
    store = redis("rdbcompression no")
    proxies, _ = fleet(store.url, lambda request: reply(429, request.key, {"Retry-After": 900}), count=1, keys=KEYS,
                       limits=[{"requests": 9, "per": "day"}])
    proxies[0].post(fields={"Penstock-Session": KEYS[0]})
    proxies[0].stop()
    store("save")
    dump = (store.folder / "dump.rdb").read_bytes()
    assert b"cooling" in dump and not any(key.encode() in dump for key in KEYS)


class Load:
    """Calls split 80/10/10, against a provider that notes when each arrives."""

    LIMITS = [{"requests": 60, "per": "1s", "burst": 30}, {"requests": 130, "per": "2s"}]

    def __init__(self):
        self.times, self.done = [], threading.Event()

    def __call__(self, request):
        self.times.append(request.at)
        return reply()

    def excess(self):
        """Each call that went over a limit: which, and how long after the first call."""
        times, over = sorted(self.times), []
        bucket = Bucket(60, 30, clock=iter(times[:1] + times).__next__)
        for index, at in enumerate(times):
            if not bucket.take():
                over.append(("bucket", at - times[0]))
            if index >= 130 and at < times[index - 130] + 2:
                over.append(("window", at - times[0]))
        return over

    @contextlib.contextmanager
    def on(self, proxies):
        def call(proxy):
            with contextlib.suppress(OSError, Cut), proxy.connect() as wire:
                while not self.done.is_set():
                    wire.request("/api/x", "POST", BRIEFLY, "data").read()

        threads = [threading.Thread(target=call, args=[proxy]) for proxy in proxies[:1] * 7 + proxies]
        for thread in threads:
            thread.start()
        try:
            self.await_calls(200)
            yield
        finally:
            self.done.set()
            for thread in threads:
                thread.join()
        assert self.excess() == []

    def await_calls(self, count):
        goal = len(self.times) + count
        until(lambda: len(self.times) >= goal)


@pytest.mark.parametrize("outage", ["paused", "killed"])
def test_replicas_live_on_their_shares_while_the_store_is_away(redis, fleet, outage):
    store, load = redis(), Load()
    proxies, _ = fleet(store.url, load, limits=load.LIMITS)
    with load.on(proxies):
        with getattr(store, outage)():
            await_store(proxies, up=0)
            assert "keeps to its last share" in proxies[0].run("status").stdout
            assert proxies[0].admin("/readyz").status == 200
            load.await_calls(150)
        await_store(proxies)
        load.await_calls(150)


def test_limit_holds_when_a_replica_is_killed(redis, fleet):
    load = Load()
    proxies, _ = fleet({"url": redis().url, "grace": "3s"}, load, limits=load.LIMITS)
    with load.on(proxies):
        proxies[0].kill()
        until(lambda: proxies[1].metric("replicas") == 2)
        load.await_calls(150)


def test_failover_to_a_copy_that_is_behind_refills_nothing(redis, fleet):
    (master, copy, url), load = stores.behind_sentinel(redis), Load()
    proxies, origin = fleet(url, load, limits=[*load.LIMITS, {"requests": 700, "per": "month"}])
    with load.on(proxies):
        copy("config", "set", "masterauth", "wrong")
        master("client", "kill", "type", "replica")
        load.await_calls(60)
        master.close()
        await_store(proxies, up=0)
        await_store(proxies)
        until(lambda: proxies[0].key_states() == ["exhausted"])
    assert 660 <= len(origin.requests) <= 700


@pytest.mark.parametrize("loss", ["flushed", "killed"])
def test_emptied_store_gets_its_counts_and_pins_back(redis, fleet, launch, loss):
    store = redis()
    proxies, origin = fleet(store.url, lambda request: reply(body={"id": "file-1"}), provider="openai", keys=KEYS[:2],
                            limits=[{"requests": 200, "per": "month", "scope": "upstream"}])
    assert {proxies[number % 3].post().status for number in range(99)} == {200}
    owner = proxies[0].post("/api/v1/files")["penstock-key"]
    proxies.pop().stop()
    if loss == "flushed":
        store("flushall")
    else:
        with store.killed():
            await_store(proxies, up=0)
    until(lambda: all("in use again" in proxy.log for proxy in proxies))
    proxies.append(launch(proxies[0].settings))
    assert {proxies[2].call("/api/v1/files/file-1")["penstock-key"] for _ in range(4)} == {owner}
    spend_all(proxies)
    assert 190 <= len(origin.requests) <= 200


def test_replica_that_starts_without_the_store_spends_nothing_until_it_is_there(redis, fleet):
    store = redis()
    with store.killed():
        proxies, origin = fleet(store.url, count=1, limits=[{"requests": 5, "per": "1s"}])
        await_store(proxies, up=0)
        answer = proxies[0].post(fields={"Penstock-Max-Wait": "300ms"})
        assert (answer.status, "shared store" in answer.error, origin.requests) == (503, True, [])
    assert proxies[0].post().status == 200


def test_strict_replica_stops_when_its_grace_is_over(redis, fleet):
    store = redis()
    proxies, _ = fleet({"url": store.url, "grace": "3s", "strict": True}, count=1,
                       limits=[{"requests": 100, "per": "1s", "burst": 100}])
    assert proxies[0].post().status == 200
    with store.killed():
        await_store(proxies, up=0)
        assert proxies[0].post().status == 200
        until(lambda: proxies[0].post(fields=BRIEFLY).status == 503)


def assert_shared(fleet, state):
    proxies, _ = fleet(state, count=2, limits=[{"requests": 7, "per": "month"}])
    assert spend_all(proxies) == 7


def test_password_and_acl_user(redis, fleet):
    store = redis("requirepass first/pass",
                  "user app on >p@ss ~penstock:* +@scripting +@hash +@sortedset +time +select +cluster|slots",
                  password="first/pass")
    assert_shared(fleet, store.url.replace("//", "//:first/pass@"))
    assert_shared(fleet, store.url.replace("//", "//app:p%40ss@") + "/2")
    proxies, _ = fleet({"url": store.url, "password": "the-wrong-one"}, count=1)
    until(lambda: "WRONGPASS" in proxies[0].log)
    assert "the-wrong-one" not in proxies[0].log + proxies[0].run("status").stdout


def test_tls(redis, fleet, authority):
    port = stores.free_port()
    redis(f"tls-port {port}", f"tls-ca-cert-file {authority.file}",
          *(f"tls-{name}-file {path}" for name, path in authority.localhost.items()))
    assert_shared(fleet, {"url": f"rediss://localhost:{port}", "ca_file": authority.file,
                          "client_tls": authority.localhost})
    proxies, _ = fleet(f"rediss://localhost:{port}", count=1)
    until(lambda: "certificate refused" in proxies[0].log)


def test_cluster_is_entered_by_any_node(redis, fleet):
    served = [spend_all(fleet(node.url, count=1, limits=[{"requests": 7, "per": "month"}])[0])
              for node in stores.cluster(redis)]
    assert served == [7, 0, 0]


def test_providers_count_stops_every_replica(redis, fleet):
    proxies, origin = fleet(redis().url, lambda request: reply(fields={"Used": 490 + len(origin.requests)}),
                            quota_used="Used", limits=[{"requests": 500, "per": "day"}, {"concurrent": 1}])
    assert spend_all(proxies) == 10


def test_slow_link_costs_the_others_nothing_but_its_share(redis, fleet, launch, serve):
    store, delay = redis(), [0]
    proxies, origin = fleet(store.url, count=1, limits=[{"requests": 5000, "per": "month"}])
    relay = stores.slow_relay(serve, store, delay)
    slow = launch({**proxies[0].settings, "state": f"redis://127.0.0.1:{relay.port}"})
    assert {proxy.post().status for proxy in [slow, proxies[0]] * 100} == {200}
    delay[0] = 0.35
    await_store([slow], up=0)
    slow.post(fields=BRIEFLY)
    delay[0] = 0
    await_store([slow])
    slow.stop()
    until(lambda: proxies[0].metric("quota_remaining") == 5000 - len(origin.requests))
