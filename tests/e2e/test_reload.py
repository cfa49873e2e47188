"""Settings change, and the process stops, without loss."""

import itertools
import signal
import threading

import pytest

from origin import Hold
from proxy import KEYS, together, until
from wire import LAST_CHUNK, Cut, connect, event, reply, stream_head


@pytest.mark.threads
def test_everything_comes_and_goes_under_load(start, serve):
    finish = threading.Event()

    def handler(request):
        if request.target == "/stream":
            yield stream_head() + event("first")
            finish.wait(120)
            yield event("last") + LAST_CHUNK
        else:
            yield reply(body=request.body)

    proxy, origin = start(handler, keys=KEYS, top={"threads": 3})
    second = serve(handler)
    proxy.settings["upstreams"]["gone"] = {"url": origin.url, "keys": KEYS}
    proxy.reload()

    def work(number):
        if number == 0:
            for turn in range(40):
                proxy.api.update(url=[origin, second][turn % 2].url, keys=[f"sk-turn-{turn}", KEYS[turn % 3]],
                                 limits=[{"concurrent": 1 + turn % 3}, {"requests": 9000, "per": f"{1 + turn % 4}s"}])
                proxy.settings["upstreams"] = {"api": proxy.api, f"extra{turn}": {"url": second.url}}
                proxy.settings["clients"] = [{"name": "app", "token": "token"}, {"name": f"c{turn}", "token": "t"}]
                assert proxy.reload().status == 200
            return finish.set()
        with proxy.connect() as wire:
            for call in itertools.takewhile(lambda _: not finish.is_set(), itertools.count()):
                body = f"{number} {call}".encode()
                assert wire.request("/api/x", "POST", {"X-Api-Key": "token"}, body).read().body == body

    with proxy.connect() as wire:
        head = wire.request("/gone/stream").head()
        together(work, 12)
        assert wire.finish(head).body == b"data: first\n\ndata: last\n\n"
    assert second.requests and proxy.call("/gone/x", fields={"X-Api-Key": "token"}).status == 404


@pytest.mark.parametrize("limit", [{"per": "1h"}, {"per": "2h"}, {"per": "9h", "burst": 5}, {"per": "month"}], ids=str)
def test_reload_refills_nothing(start, limit):
    proxy, _ = start(limits=[{"requests": 4, "per": "1h"}])
    assert [proxy.post().status for _ in range(3)] == [200] * 3
    proxy.api["limits"] = [{"requests": 5, **limit}]
    proxy.reload()
    assert [proxy.post().status for _ in range(3)] == [200, 200, 429]


def test_waiting_call_takes_a_key_that_is_added(start):
    proxy, origin = start(limits=[{"requests": 1, "per": "3m"}])
    proxy.post()
    with proxy.connect() as wire:
        wire.request("/api/x")
        proxy.await_queue(1)
        proxy.api["keys"] = KEYS[:2]
        proxy.save()
        assert (wire.read().status, origin.keys) == (200, KEYS[:2])


def test_bad_reload_keeps_the_old_settings(start):
    proxy, _ = start()
    proxy.file.write_text("upstreams: {api: {uri: nowhere}}")
    until(lambda: "did you mean `url`" in proxy.log)
    assert (proxy.post().status, proxy.metric("config_last_reload_successful")) == (200, 0)
    assert proxy.run("reload").returncode == 1
    proxy.save()
    until(lambda: proxy.metric("config_last_reload_successful") == 1)


def test_sighup_reloads(start):
    proxy, _ = start()
    proxy.process.send_signal(signal.SIGHUP)
    until(lambda: "settings reloaded" in proxy.log)


def test_mounted_secret_is_swapped_as_kubernetes_does_it(start, tmp_path):
    def publish(number):
        (tmp_path / f"..{number}").mkdir()
        (tmp_path / f"..{number}/keys").write_text(KEYS[number])
        (tmp_path / "..data_tmp").symlink_to(f"..{number}")
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish(0)
    (tmp_path / "keys").symlink_to("..data/keys")
    proxy, origin = start(keys=None, keys_file=str(tmp_path / "keys"))
    for number in (1, 2):
        publish(number)
        until(lambda: proxy.post().status == 200 and origin.keys[-1] == KEYS[number])


def test_sigterm_finishes_running_and_waiting_calls(start):
    hold = Hold()
    proxy, _ = start(hold, limits=[{"concurrent": 1}])
    with proxy.connect() as first, proxy.connect() as second, proxy.connect() as idle:
        first.request("/api/x"), second.request("/api/x")
        proxy.await_queue(1)
        proxy.process.terminate()
        assert idle.closed()
        assert (proxy.admin("/readyz").status, proxy.admin("/healthz").status) == (503, 200)
        with pytest.raises(ConnectionRefusedError):
            connect(proxy.port)
        hold.release()
        assert [(each.status, each["connection"]) for each in (first.read(), second.read())] == [(200, "close")] * 2
    proxy.wait()


def test_drain_delay_goes_on_serving(start):
    proxy, _ = start(top={"drain": {"delay": "5m"}})
    proxy.process.terminate()
    until(lambda: proxy.admin("/readyz").status == 503)
    assert proxy.post().status == 200


def test_what_is_left_at_the_end_is_told_whether_to_retry(start):
    hold = Hold()
    proxy, origin = start(lambda request: stream_head() if request.target == "/stream" else hold(request),
                          limits=[{"concurrent": 2}], top={"drain": {"timeout": "300ms"}})
    with proxy.connect() as streaming, proxy.connect() as running, proxy.connect() as waiting:
        head = streaming.request("/api/stream").head()
        running.request("/api/running", "POST", body="data")
        until(lambda: len(origin.requests) == 2)
        waiting.request("/api/waiting", "POST", body="data")
        proxy.await_queue(1)
        proxy.stop()
        unsent, sent = waiting.read(), running.read()
        with pytest.raises(Cut):
            streaming.finish(head)
    assert (unsent.status, unsent["retry-after"], unsent["x-should-retry"]) == (503, "1", None)
    assert (sent.status, sent["x-should-retry"], len(origin.requests)) == (503, "false", 2)
