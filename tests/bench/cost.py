"""Measures Penstock's CPU, memory and latency beside nginx and HAProxy, and prints the medians as tables."""

from __future__ import annotations

import argparse
import os
import resource
import socket
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import loads
from loads import Figures, Proxy
from servers import LOAD_CORE, PROXY_CORE, Origin, Penstock, haproxy, make_certificate, nginx, provider

Round = Callable[[], dict[str, Figures]]
PROXIES: dict[str, Proxy] = {"Penstock": Penstock(), "nginx": nginx, "HAProxy": haproxy}


def in_turn(runs: dict[str, Callable[[], Figures]]) -> Round:
    """The runs take turns, so that a slow spell of the machine falls on all alike."""
    return lambda: {name: run() for name, run in runs.items()}


def beside_peers(plain: Origin, secure: Origin) -> dict[str, tuple[Round, Figures]]:
    """Each kind of work, with its targets as shares of the better peer's figure."""
    folder = plain.folder

    def each(load: Callable[..., Figures], **options: object) -> Round:
        return in_turn({who: partial(load, proxy, **options) for who, proxy in PROXIES.items()})

    return {
        "1 KB POST, plain upstream": (each(loads.requests, origin=plain), {"user µs": 0.6, "total µs": 0.9}),
        "1 KB POST, TLS upstream": (each(loads.requests, origin=secure), {"user µs": 0.75, "total µs": 0.9}),
        "3,000 open streams": (each(loads.streams, folder=folder, count=3000, rounds=1), {"KB a stream": 0.5}),
        "Events on 1,000 streams": (each(loads.streams, folder=folder, count=1000, rounds=100), {"µs an event": 1}),
        **{f"100 MB {'upload' if upload else 'download'}, {'TLS' if tls else 'plain'}":
           (each(loads.transfer, folder=folder, tls=tls, upload=upload), {"ms": 1, "peak MB": 0})
           for upload in (False, True) for tls in (False, True)},
        "A new connection each": (each(loads.requests, origin=plain, close=True), {"total µs": 1}),
        "Added latency at 1,000/s": (partial(loads.latency, PROXIES, plain), {"p50 µs": 1, "p99 µs": 1}),
    }


def features(plain: Origin, secure: Origin) -> dict[str, Callable[[], Figures]]:
    openai = Penstock({"provider": "openai"})
    tokens = Penstock({"provider": "openai", "limits": [{"tokens": 10**12, "per": "1s"}]})

    def requests(proxy: Proxy, size: int = 1024, connections: int = 64) -> Callable[[], Figures]:
        return partial(loads.requests, proxy, plain, size, connections)

    return {
        "The usual settings": requests(Penstock()),
        "openai preset, 1 KB": requests(openai),
        "openai preset, 100 KB": requests(openai, 100 << 10),
        "nginx, 100 KB": requests(nginx, 100 << 10),
        "HAProxy, 100 KB": requests(haproxy, 100 << 10),
        "openai preset, 1 MB": requests(openai, 1 << 20, 4),
        "openai preset, 10 MB": requests(openai, 10 << 20, 4),
        "Token settlement, 1 KB": requests(tokens),
        "Token settlement on streams": partial(loads.streams, tokens, plain.folder, 1000, 100),
        "A calendar quota": requests(Penstock({"limits": [{"requests": 10**7, "per": "month"}]})),
        "Access log": requests(Penstock(top={"log": {"access": True}})),
        **{f"{count:,} keys": requests(Penstock({"keys": [f"sk-bench-{n:040}" for n in range(count)]}))
           for count in (1000, 10000)},
        **{f"{count:,} queued calls": partial(loads.queued, Penstock({"limits": [{"concurrent": 20}]}), plain, count)
           for count in (1000, 10000)},
        "Two threads": requests(Penstock(top={"threads": 2}, cores=f"{LOAD_CORE},{PROXY_CORE}")),
        "Ten scrapes a second": partial(loads.requests, Penstock(), plain, meanwhile=loads.scraping),
        "A long run with faults": partial(loads.soak, Penstock(
            {"provider": "openai", "limits": [{"requests": 10**7, "per": "month"}]}, {"log": {"access": True}}),
            plain.folder),
        "At rest": partial(loads.at_rest, Penstock(), secure),
    }


def shown(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def medians(play: Round, rounds: int) -> dict[str, Figures]:
    results = [play() for _ in range(rounds)]
    return {name: {unit: statistics.median(each[name][unit] for each in results) for unit in figures}
            for name, figures in results[0].items()}


def draw(ratios: dict[str, tuple[float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.32 * len(ratios) + 1), layout="tight")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), [ratio for ratio, _ in ratios.values()], color="#1667c9", label="Penstock")
    axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
    axes.scatter([target for _, target in ratios.values()], list(ratios), marker="|", s=250, color="#b45309",
                 label="target", zorder=3)
    axes.invert_yaxis()
    axes.set_xlabel("Cost as a share of the better of nginx and HAProxy")
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run only the rows whose names hold this text")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="draw the comparison into this PNG file")
    args = parser.parse_args()
    os.sched_setaffinity(0, {LOAD_CORE})
    socket.setdefaulttimeout(30)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as name:
        make_certificate(folder := Path(name))
        with provider(folder, False) as plain, provider(folder, True) as secure:
            ratios = {}
            print(f"| Work | Figure | {' | '.join(PROXIES)} | Ratio | Target |\n{'| --- ' * 7}|")
            for work, (play, targets) in beside_peers(plain, secure).items():
                if args.only not in work:
                    continue
                results = medians(play, args.rounds)
                for unit, target in targets.items():
                    own, *peers = (results[who][unit] for who in PROXIES)
                    ratio = own / min(peers)
                    verdict = f"{ratio:.2f} | {target}{'' if ratio <= target else ', missed'}" if target else " | "
                    print(f"| {work} | {unit} | {' | '.join(map(shown, (own, *peers)))} | {verdict} |", flush=True)
                    if target:
                        ratios[f"{work}: {unit}"] = ratio, target
            if args.chart:
                draw(ratios, args.chart)
            print("\n| Feature | Cost |\n| --- | --- |")
            runs = {name: run for name, run in features(plain, secure).items() if args.only in name}
            for feature, figures in medians(in_turn(runs), min(args.rounds, 3)).items():
                print(f"| {feature} | {', '.join(f'{shown(value)} {unit}' for unit, value in figures.items())} |")


if __name__ == "__main__":
    main()
