"""WebSocket upgrades, between a real client and a real server."""

import asyncio

import pytest
import websockets

from proxy import KEYS, until
from wire import reply


@pytest.mark.parametrize("tls", [False, True])
def test_upgrade_is_signed_paced_counted_and_relayed(launch, authority, tls):
    async def echo(socket):
        await socket.send(f"{socket.path} {socket.request_headers['authorization'] == 'Bearer ' + KEYS[0]}")
        async for message in socket:
            await socket.send(message)

    async def converse():
        async with websockets.serve(echo, "127.0.0.1", 0, ssl=authority.server() if tls else None,
                                    max_size=None) as server:
            url = f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            proxy = launch({"upstreams": {"api": {"url": url, "ca_file": authority.file, "keys": KEYS[:1],
                                                  "limits": [{"concurrent": 1}], "queue": {"max_wait": "0"}}}})
            address = f"ws://127.0.0.1:{proxy.port}/api/realtime?model=a"
            async with websockets.connect(address, max_size=None) as socket:
                assert await socket.recv() == "/realtime?model=a True"
                for message in (KEYS[0][:9], bytes(range(256)) * 40_000):
                    await socket.send(message)
                    assert await socket.recv() == message
                await socket.send(KEYS[0])
                assert set(await socket.recv()) == {"*"}
                assert proxy.metric("in_flight") == 1
                with pytest.raises(websockets.InvalidStatusCode, match="429"):
                    await websockets.connect(address)
            assert socket.close_code == 1000
            return proxy

    proxy = asyncio.run(converse())
    until(lambda: proxy.metric("in_flight") == 0)


def test_refused_upgrade_is_retried_like_any_call(start):
    def handler(request):
        if request.key == KEYS[0]:
            return reply(429, fields={"Retry-After": 600})
        return reply(101, None, {"Connection": "Upgrade", "Upgrade": "websocket"}) + b"\x81\x02hi"

    proxy, _ = start(handler, keys=KEYS[:2])
    with proxy.connect() as wire:
        head = wire.request("/api/x", fields={"Connection": "Upgrade", "Upgrade": "websocket"}).head()
        assert (head.status, head["penstock-attempts"], wire.exactly(4)) == (101, "2", b"\x81\x02hi")


def test_upgrade_needs_its_connection_option_and_http_1_1(start):
    proxy, origin = start()
    proxy.call(fields={"Upgrade": "websocket"})
    with proxy.connect() as wire:
        wire.send("GET /api/x HTTP/1.0\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n").read()
    assert [each["upgrade"] for each in origin.requests] == [None, None]


def test_key_split_across_packets_of_a_frame_is_masked_whole(start):
    def handler(request):
        yield reply(101, None, {"Connection": "Upgrade", "Upgrade": "websocket"})
        yield bytes([0x81, len(KEYS[0])]) + KEYS[0][:-1].encode()
        request.wire.exactly(1)
        yield KEYS[0][-1]

    proxy, _ = start(handler)
    with proxy.connect() as wire:
        wire.request("/api/x", fields={"Connection": "Upgrade", "Upgrade": "websocket"}).head()
        wire.exactly(2)
        assert wire.send("!").exactly(len(KEYS[0])) == b"*" * len(KEYS[0])
