"""The real binary, run as a user runs it."""

import contextlib
import os
import re
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from wire import PATIENCE, connect

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "build/penstock"
BINARY = Path(os.environ.get("PENSTOCK", RELEASE)).resolve()
KEYS = ["sk-test-first-0001", "sk-test-second-0002", "sk-test-third-0003"]


def until(condition):
    """Waits for `condition()` to be true, and returns it."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def together(function, count, threads=None):
    with ThreadPoolExecutor(threads or count) as pool:
        return list(pool.map(function, range(count)))


def environment(folder, **variables):
    """Holds no key and no outbound proxy of the person who runs the tests."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder), **variables}


def penstock(folder, *arguments, **variables):
    return subprocess.run(
        [BINARY, *map(str, arguments)], cwd=folder, env=environment(folder, **variables), text=True,
        errors="replace", capture_output=True, timeout=PATIENCE * 2,
    )


class Proxy:
    def __init__(self, folder, settings, arguments=None, variables=(), prefix=(), binary=BINARY):
        folder.mkdir(exist_ok=True)
        self.folder, self.file = folder, folder / "penstock.yaml"
        self.command = [*prefix, binary, *(arguments or ["serve", "-c", self.file])]
        self.variables = dict(variables)
        self.settings = {"listen": "127.0.0.1:0", "admin": {"listen": "127.0.0.1:0"}, "state": "state.db", **settings}
        if not arguments:
            self.save()
        self.start()

    def save(self):
        draft = self.file.with_suffix(".new")
        draft.write_text(yaml.dump(self.settings, Dumper=yaml.CSafeDumper))
        draft.replace(self.file)

    def start(self):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env=environment(self.folder, **self.variables), text=True,
                stdout=subprocess.PIPE, stderr=log,
            )
        self.banner = ""
        with self.process.stdout as lines:
            while "Dashboard" not in self.banner:
                line = lines.readline()
                assert line, self.log
                self.banner += line
        self.urls = dict(re.findall(r"^  (\S+)  (\S+)", self.banner, re.M))
        ports = [int(port) for port in re.findall(r"://\S+:(\d+)", self.banner)]
        self.port, self.admin_port = ports[0], ports[-1]

    def stop(self):
        self.process.terminate()
        self.wait()

    def wait(self):
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        """Ends it without waiting for a drain, and fails if it crashed or a sanitizer spoke."""
        while self.process.poll() is None:
            self.process.terminate()
            time.sleep(0.02)
        assert self.process.returncode in (0, -signal.SIGKILL, -signal.SIGTERM), self.log
        assert "Sanitizer" not in self.log, self.log

    def reload(self):
        self.save()
        return self.admin("/reload", "POST")

    @property
    def api(self):
        return self.settings["upstreams"]["api"]

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def connect(self):
        return connect(self.port)

    def call(self, target="/api/x", method="GET", fields=(), body=None):
        with self.connect() as wire:
            return wire.request(target, method, fields, body).read()

    def post(self, target="/api/x", body=b"data", fields=()):
        return self.call(target, "POST", fields, body)

    def admin(self, target, method="GET", fields=()):
        with connect(self.admin_port) as wire:
            return wire.request(target, method, fields).read()

    def run(self, *arguments, **variables):
        return penstock(self.folder, *arguments, "--admin", f"127.0.0.1:{self.admin_port}", **variables)

    def status(self):
        return self.admin("/status").json["upstreams"][0]

    def key_states(self):
        return [key["state"] for key in self.status()["keys"]]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        series = re.findall(rf"^penstock_{name}(\{{.*\}})? (\S+)$", self.admin("/metrics").body.decode(), re.M)
        return sum(float(value) for has, value in series if all(f'{k}="{v}"' in has for k, v in labels.items()))

    def await_queue(self, depth):
        until(lambda: self.metric("queue_depth") == depth)

    @contextlib.contextmanager
    def limited(self, file_size=None, descriptors=None):
        """Lowers one of the running process's resource limits for a while."""
        kind = resource.RLIMIT_FSIZE if file_size else resource.RLIMIT_NOFILE
        before = resource.prlimit(self.process.pid, kind)
        resource.prlimit(self.process.pid, kind, (file_size or descriptors, before[1]))
        yield
        resource.prlimit(self.process.pid, kind, before)

    def descriptors(self):
        return list(Path(f"/proc/{self.process.pid}/fd").iterdir())

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024
