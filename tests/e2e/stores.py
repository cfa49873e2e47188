"""Debian's own Redis, alone, behind Sentinel or as a cluster."""

import contextlib
import signal
import socket
import subprocess
import time

from origin import splice
from proxy import until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Redis:
    def __init__(self, folder, *lines, program="redis-server", password=None):
        self.port, self.program, self.password = free_port(), program, password
        self.folder, self.url = folder / f"redis-{self.port}", f"redis://127.0.0.1:{self.port}"
        self.folder.mkdir()
        usual = [f"port {self.port}", "bind 127.0.0.1", "logfile log"]
        if program == "redis-server":
            usual += ['save ""', "repl-diskless-sync-delay 0"]
        (self.folder / "conf").write_text("\n".join([*usual, *lines, ""]))
        self.start()

    def start(self):
        self.process = subprocess.Popen([self.program, "./conf"], cwd=self.folder)
        until(lambda: self("ping") == "PONG")

    def __call__(self, *words):
        password = ["-a", self.password] if self.password else []
        return subprocess.run(["redis-cli", "-p", str(self.port), *password, *map(str, words)], capture_output=True,
                              text=True, errors="replace", timeout=60).stdout.strip()

    def close(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def killed(self):
        """It comes back empty."""
        self.close()
        yield
        self.start()


def behind_sentinel(start):
    """Returns the master, its copy and the URL."""
    master = start()
    copy = start(f"replicaof 127.0.0.1 {master.port}")
    until(lambda: "master_link_status:up" in copy("info", "replication"))
    sentinel = start(f"sentinel monitor main 127.0.0.1 {master.port} 1", "sentinel down-after-milliseconds main 1000",
                     "sentinel failover-timeout main 3000", program="redis-sentinel")
    until(lambda: "master-link-status\nok" in sentinel("sentinel", "replicas", "main"))
    return master, copy, f"redis://127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/main"


def slow_relay(serve, store, delay):
    """Passes bytes to and from the store, holding each answer for `delay[0]` seconds."""

    def carry(sock):
        with socket.create_connection(("127.0.0.1", store.port)) as onward:
            splice(sock, onward, lambda: time.sleep(delay[0]))

    return serve(raw=carry)


def cluster(start):
    nodes = [start("cluster-enabled yes", f"cluster-port {free_port()}") for _ in range(3)]
    nodes[0]("--cluster", "create", *(f"127.0.0.1:{node.port}" for node in nodes), "--cluster-yes")
    until(lambda: all("cluster_state:ok" in node("cluster", "info") for node in nodes))
    return nodes
