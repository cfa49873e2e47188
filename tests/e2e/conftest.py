import contextlib
import itertools

import pytest

from certificates import Authority
from origin import Origin
from proxy import KEYS, Proxy


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def serve(cleanup):
    """Starts an Origin."""
    return lambda *arguments, **options: cleanup.enter_context(contextlib.closing(Origin(*arguments, **options)))


@pytest.fixture
def launch(cleanup, tmp_path):
    """Starts a Proxy with these settings, in a folder of its own."""
    numbers = itertools.count()

    def launch(settings, **options):
        proxy = Proxy(tmp_path / f"proxy-{next(numbers)}", settings, **options)
        return cleanup.enter_context(contextlib.closing(proxy))

    return launch


@pytest.fixture
def start(serve, launch, authority):
    """Starts an origin and a proxy whose upstream `api` leads to it. Other arguments are that upstream's settings."""

    def start(handler=None, top=(), tls=False, eager=False, process=(), **settings):
        origin = serve(handler, tls=authority.server() if tls else None, eager=eager)
        upstream = {"url": origin.url, "keys": KEYS[:1], "ca_file": authority.file if tls else None, **settings}
        upstream = {name: value for name, value in upstream.items() if value is not None}
        return launch({"upstreams": {"api": upstream}, **dict(top)}, **dict(process)), origin

    return start
