"""The proxies under test, each alone on one core, and the nginx that stands for a provider."""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BINARY = os.environ.get("PENSTOCK", str(Path(__file__).resolve().parents[2] / "build/penstock"))
LOAD_CORE, PROXY_CORE = sorted(os.sched_getaffinity(0))[:2]
KEYS = [f"sk-bench-{number}-" + "0123456789abcdef" * 2 for number in range(3)]
ANSWER = json.dumps({"id": "chat-1", "text": "word " * 187, "usage": {"prompt_tokens": 9, "completion_tokens": 9}})
NGINX = """
daemon off; master_process off; worker_rlimit_nofile 30000; pid {name}.pid; error_log {name}.log;
events {{ worker_connections 25000; }}
http {{
  access_log off; keepalive_requests 100000000; client_max_body_size 0;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  {body}
}}"""


@dataclass
class Origin:
    folder: Path
    port: int
    tls: bool


@dataclass
class Cpu:
    """In seconds. The kernel counts the total exactly, and samples its split."""

    user: float
    total: float


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    admin_port: int = 0

    def _threads(self, name: str) -> list[str]:
        return [(task / name).read_text() for task in Path(f"/proc/{self.process.pid}/task").iterdir()]

    def _clocks(self) -> tuple[float, float, float]:
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(ticks[11]), int(ticks[12]), sum(int(text.split()[0]) for text in self._threads("schedstat")) / 1e9

    @contextlib.contextmanager
    def cpu(self) -> Iterator[Cpu]:
        used, before = Cpu(0, 0), self._clocks()
        yield used
        user, kernel, used.total = (after - each for after, each in zip(self._clocks(), before))
        used.user = used.total * user / max(1, user + kernel)

    def kilobytes(self, kind: str = "VmRSS") -> int:
        return int(re.findall(rf"{kind}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0])

    def wake_ups(self) -> int:
        return sum(int(text.split()[2]) for text in self._threads("schedstat"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(command: list[str], port: int, cores: str, folder: Path) -> Iterator[Server]:
    process = subprocess.Popen(["taskset", "-c", cores, *command], cwd=folder, stdout=subprocess.DEVNULL,
                               stderr=subprocess.DEVNULL)
    try:
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            if process.poll() is not None:
                raise RuntimeError(f"{command} exited")
            time.sleep(0.001)
        yield Server(process, port)
    finally:
        process.kill()
        process.wait()


def run_nginx(name: str, body: str, port: int, core: int, folder: Path) -> contextlib.AbstractContextManager[Server]:
    (folder / f"{name}.conf").write_text(NGINX.format(name=name, body=body))
    return running(["/usr/sbin/nginx", "-p", str(folder), "-c", f"{name}.conf"], port, str(core), folder)


def make_certificate(folder: Path) -> None:
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost "
                   "-addext subjectAltName=DNS:localhost,IP:127.0.0.1 -out cert.pem -keyout key.pem".split(),
                   cwd=folder, check=True, capture_output=True)


@contextlib.contextmanager
def provider(folder: Path, tls: bool, faulty: bool = False) -> Iterator[Origin]:
    """Answers every call with 1 KB of JSON and quota headers."""
    port = free_port()
    faults = "if ($fault = 1) { return 500; } if ($fault = 2) { return 444; } if ($fault = 3) { return 400; }"
    body = f"""split_clients $request_id $fault {{ 1% 1; 0.2% 2; 1% 3; * 0; }}
    server {{
      listen 127.0.0.1:{port} {"ssl" if tls else ""} backlog=4096; ssl_certificate cert.pem;
      ssl_certificate_key key.pem; ssl_protocols TLSv1.3; default_type application/json;
      add_header x-ratelimit-limit-requests 10000000; add_header x-ratelimit-remaining-requests 9999999;
      add_header x-ratelimit-reset-requests 1ms; {faults * faulty} return 200 '{ANSWER}';
    }}"""
    with run_nginx("provider", body, port, LOAD_CORE, folder):
        yield Origin(folder, port, tls)


def nginx(origin: Origin) -> contextlib.AbstractContextManager[Server]:
    port = free_port()
    body = f"""
    limit_req_zone $server_port zone=api:1m rate=1000000r/s;
    upstream api {{ server 127.0.0.1:{origin.port}; keepalive 256; keepalive_requests 100000000; }}
    server {{
      listen 127.0.0.1:{port} backlog=4096;
      location /api/ {{
        limit_req zone=api burst=1000000 nodelay;
        proxy_pass {"https" if origin.tls else "http"}://api/; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_set_header Authorization "Bearer {KEYS[0]}"; proxy_buffering off; proxy_request_buffering off;
        proxy_ssl_verify on; proxy_ssl_trusted_certificate cert.pem; proxy_ssl_name localhost;
        proxy_ssl_protocols TLSv1.3;
      }}
      location /api/large {{
        proxy_pass {"https" if origin.tls else "http"}://api/large; proxy_http_version 1.1; proxy_buffering off;
        proxy_request_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k; client_body_buffer_size 256k;
        proxy_ssl_protocols TLSv1.3;
      }}
    }}"""
    return run_nginx("nginx", body, port, PROXY_CORE, origin.folder)


def haproxy(origin: Origin) -> contextlib.AbstractContextManager[Server]:
    port = free_port()
    (origin.folder / "haproxy.cfg").write_text(f"""
global
  nbthread 1
  maxconn 5000
defaults
  mode http
  timeout connect 10s
  timeout client 10m
  timeout server 10m
listen api
  bind 127.0.0.1:{port}
  stick-table type integer size 10 expire 1m store http_req_rate(1s)
  http-request track-sc0 int(1)
  http-request deny deny_status 429 if {{ sc_http_req_rate(0) gt 1000000 }}
  http-request set-header Authorization "Bearer {KEYS[0]}"
  http-reuse always
  option http-no-delay
  server api 127.0.0.1:{origin.port} {"ssl verify required ca-file cert.pem verifyhost localhost" if origin.tls else ""}
""")
    return running(["/usr/sbin/haproxy", "-db", "-f", "haproxy.cfg"], port, str(PROXY_CORE), origin.folder)


@dataclass
class Penstock:
    """As users run it: three keys, a limit, quota headers parsed, metrics on and a state file."""

    upstream: dict[str, Any] = field(default_factory=dict)
    top: dict[str, Any] = field(default_factory=dict)
    cores: str = str(PROXY_CORE)

    @contextlib.contextmanager
    def __call__(self, origin: Origin) -> Iterator[Server]:
        port, admin_port = free_port(), free_port()
        upstream = {"url": f"{'https' if origin.tls else 'http'}://127.0.0.1:{origin.port}", "keys": KEYS,
                    "limits": [{"requests": 1000000, "per": "1s", "burst": 1000000}],
                    **({"ca_file": "cert.pem"} if origin.tls else {}), **self.upstream}
        for stale in origin.folder.glob("state.db*"):
            stale.unlink()
        (origin.folder / "penstock.yaml").write_text(json.dumps({
            "listen": port, "admin": {"listen": admin_port}, "state": "state.db", "upstreams": {"api": upstream},
            **self.top}))
        with running([BINARY, "serve", "-c", "penstock.yaml"], admin_port, self.cores, origin.folder) as server:
            yield Server(server.process, port, admin_port)
