"""What outlives the process."""

import contextlib
import sqlite3
import threading
import time
from pathlib import Path

import pytest

from proxy import KEYS, penstock, together, until
from wire import Cut, reply

NOW = {"Penstock-Max-Wait": "0"}


def monthly(amount):
    return [{"requests": amount, "per": "month"}]


def spend_all(proxy):
    def spend(_):
        with contextlib.suppress(OSError, Cut), proxy.connect() as wire:
            while wire.request("/api/x", "POST", body="data").read().status == 200:
                pass

    together(spend, 8)


@pytest.mark.parametrize("per", [{"per": "month"}, {"per": "1h"}, {"per": "300d", "burst": 500}], ids=str)
def test_clean_restart_forfeits_and_refills_nothing(start, per):
    proxy, origin = start(limits=[{"requests": 500, **per}])
    for _ in range(3):
        assert [proxy.post().status for _ in range(7)] == [200] * 7
        proxy.stop()
        proxy.start()
    spend_all(proxy)
    assert len(origin.requests) == 500


@pytest.mark.parametrize("killed_at", [1, 10, 333, 995])
def test_kill_never_exceeds_the_quota_and_forfeits_little(start, killed_at):
    def handler(request):
        if len(origin.requests) >= killed_at and once.acquire(blocking=False):
            proxy.process.kill()
        return reply()

    once = threading.Lock()
    proxy, origin = start(handler, limits=monthly(1000))
    spend_all(proxy)
    proxy.kill()
    proxy.start()
    spend_all(proxy)
    assert 1000 - 10 - 8 <= len(origin.requests) <= 1000


def test_kill_does_not_refill_a_rate_limit(start):
    proxy, origin = start(limits=[{"requests": 5, "per": "1h"}])
    spend_all(proxy)
    proxy.kill()
    proxy.start()
    assert (proxy.post().status, len(origin.requests)) == (429, 5)


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.threads
def test_parked_keys_stay_parked(start, end):
    answers = {KEYS[0]: reply(401, {"error": {"code": "invalid_api_key"}}),
               KEYS[1]: reply(429, "", {"Retry-After": 900})}
    proxy, _ = start(lambda request: answers.get(request.key, reply()), provider="openai", keys=[*KEYS, "sk-fourth"],
                     limits=monthly(10))
    proxy.run("disable", "api", "key-4")
    assert proxy.post().status == 200
    getattr(proxy, end)()
    proxy.start()
    assert proxy.post()["penstock-attempts"] == "1"
    assert proxy.key_states() == ["invalid", "cooling", "active", "disabled"]


def test_providers_count_corrects_ours(start):
    counts = iter([480, 100])
    proxy, _ = start(lambda request: reply(fields={"Used": next(counts)}), quota_used="Used", limits=monthly(500))
    for left in (20, 400):
        proxy.post()
        proxy.stop()
        proxy.start()
        assert proxy.metric("quota_remaining") == left


@pytest.mark.parametrize(
    "before, after, left",
    [
        ({"value": KEYS[0]}, {"value": KEYS[0]}, 4),
        ({"value": KEYS[0]}, {"value": KEYS[1]}, 5),
        ({"name": "a", "value": KEYS[0]}, {"name": "a", "value": KEYS[1]}, 4),
        ({"name": "a", "value": KEYS[0], "account": "x"}, {"name": "b", "value": KEYS[1], "account": "x"}, 4),
    ],
    ids=["hash", "another key", "name", "account"],
)
@pytest.mark.parametrize("restart", [False, True])
def test_usage_follows_account_else_name_else_hash(start, before, after, left, restart):
    proxy, _ = start(keys=[before], limits=monthly(5))
    proxy.post()
    if restart:
        proxy.stop()
    proxy.api["keys"] = [KEYS[2], after]
    if restart:
        proxy.save()
        proxy.start()
    else:
        proxy.reload()
    assert [key["limits"][0]["remaining"] for key in proxy.status()["keys"]] == [5, left]


@pytest.mark.parametrize("restart", [False, True])
def test_changed_limit_passes_its_count_to_the_one_most_like_it(start, restart):
    proxy, _ = start(limits=[{"requests": 4, "per": "day"}])
    spend_all(proxy)
    proxy.api["limits"] = [{"requests": 100, "per": "1s"}, *monthly(4)]
    if restart:
        proxy.stop()
        proxy.save()
        proxy.start()
    proxy.reload()
    assert proxy.post().status == 429


def test_state_defaults_to_a_private_file_under_xdg_state_home(start, tmp_path):
    proxy, _ = start(top={"state": None}, process={"variables": {"XDG_STATE_HOME": str(tmp_path / "xdg")}})
    files = [tmp_path / "xdg/penstock", *(tmp_path / "xdg/penstock").iterdir()]
    assert "state.db" in [each.name for each in files]
    assert [each for each in files if each.stat().st_mode & 0o077] == []


def test_file_of_format_1_opens_whole(start):
    keys = [KEYS[0], {"name": "named", "value": KEYS[1]}, {"account": "team", "value": KEYS[2]}, "sk-fourth"]
    limits = [*monthly(100), {"requests": 50, "per": "1h"}, {"requests": 30, "per": "1d", "burst": 30, "by": "model"}]
    proxy, origin = start(provider="openai", keys=keys, limits=limits)
    proxy.stop()
    (proxy.folder / "state.db").unlink()
    with contextlib.closing(sqlite3.connect(proxy.folder / "state.db")) as database:
        database.executescript(Path(__file__).with_name("state_format_1.sql").read_text().format(now=time.time()))
    proxy.start()
    assert proxy.key_states() == ["invalid", "active", "active", "disabled"]
    left = [sorted(limit["remaining"] for limit in key["limits"]) for key in proxy.status()["keys"]]
    assert left == [[29, 49, 99], [28, 29, 47, 97], [28, 48, 98], [50, 100]]
    for _ in range(4):
        proxy.call("/api/v1/files/file-1")
    assert origin.keys == [KEYS[1]] * 4


def test_second_process_is_turned_away(start):
    proxy, _ = start()
    second = penstock(proxy.folder, "serve", "-c", proxy.file)
    assert (second.returncode, "in use by another process" in second.stderr) == (1, True)
    assert proxy.post().status == 200


def overwrite(path, at):
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(b"\xff" * 5000)


def from_the_future(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    "spoil, words",
    [(lambda path: overwrite(path, 0), "damaged"), (lambda path: overwrite(path, 8192), "damaged"),
     (lambda path: path.write_bytes(path.read_bytes()[:6000]), "damaged"), (from_the_future, "newer Penstock")],
    ids=["header", "page", "truncated", "newer"],
)
def test_unusable_state_file_is_named_and_left_alone(start, spoil, words):
    proxy, _ = start(limits=monthly(5))
    proxy.post()
    proxy.stop()
    path = proxy.folder / "state.db"
    spoil(path)
    spoiled = path.read_bytes()
    result = penstock(proxy.folder, "serve", "-c", proxy.file)
    assert (result.returncode, words in result.stderr, str(path) in result.stderr) == (1, True, True)
    assert path.read_bytes() == spoiled


def test_disk_that_takes_no_more_refuses_calls_and_recovers(start):
    proxy, origin = start(limits=monthly(50))
    assert proxy.post().status == 200
    with proxy.limited(file_size=1000):
        refused = proxy.post()
        assert (refused.status, "cannot be saved" in refused.error, len(origin.requests)) == (503, True, 1)
        assert (proxy.metric("state_writable"), proxy.admin("/readyz").status) == (0, 200)
    until(lambda: proxy.post().status == 200)
    assert proxy.metric("quota_remaining") == 48


def test_spent_quota_names_its_reset(start):
    proxy, _ = start(limits=[{"requests": 1, "per": "month", "timezone": "Asia/Tokyo", "reset_day": 10}])
    proxy.post()
    answer = proxy.post(fields=NOW)
    reset = time.gmtime(time.time() + int(answer["retry-after"]))
    assert (answer.status, reset.tm_mday, reset.tm_hour) == (429, 9, 15)
    assert time.strftime("%Y-%m-09T15:00:00Z", reset) in answer.error
