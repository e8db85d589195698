import asyncio
import socket
from types import SimpleNamespace

import pytest
import uvloop

from hamstream.kafka.replies import Replies, _Receiver


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("piece", [1, 3, 7, 1000])
@pytest.mark.parametrize("reserved", [5, 1000])
def test_replies_come_whole_however_they_arrive_and_a_cut_one_raises(
    run, piece, reserved, monkeypatch
):
    monkeypatch.setattr("hamstream.kafka.replies._RESERVED_BYTES", reserved)
    parts = [it for size in (21, 0, 6) for it in (size.to_bytes(4), bytes(range(size)))]
    data = b"".join(parts) + (6).to_bytes(4) + b"cut"

    async def talk():
        reader, (ours, brokers) = Replies(), socket.socketpair()
        transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: asyncio.StreamReaderProtocol(reader), sock=ours
        )
        with brokers:
            for at in range(0, len(data), piece):
                brokers.send(data[at : at + piece])
                await asyncio.sleep(0)
        assert [await reader.readexactly(len(part)) for part in parts] == parts
        assert await reader.readexactly(4) == (6).to_bytes(4)
        with pytest.raises(EOFError):
            await reader.readexactly(6)
        transport.close()

    run(talk())


def test_a_server_that_is_not_kafka_cannot_make_us_reserve_gigabytes():
    receiver = _Receiver(SimpleNamespace(add=lambda part: None), None)
    receiver.get_buffer(-1)[:] = b"HTTP"
    receiver.buffer_updated(4)
    assert len(receiver.get_buffer(-1)) == 16 << 20
