"""Kafka record batches made by hand, with what no ordinary producer would write."""

import asyncio
import struct

import google_crc32c
from aiokafka import AIOKafkaClient, codec
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.util import encode_varint

CODECS = {
    "none": (0, bytes),
    "gzip": (1, lambda data: codec.gzip_encode(data, 1)),
    "snappy": (2, codec.snappy_encode),
    "bare snappy": (2, lambda data: codec.snappy_encode(data, xerial_compatible=False)),
    "lz4": (3, lambda data: codec.lz4_encode(data, 0)),
    "zstd": (4, codec.zstd_encode),
}


def _varint(number):
    out = bytearray()
    encode_varint(number, out.append)
    return bytes(out)


def _field(value):
    return _varint(-1) if value is None else _varint(len(value)) + value


def batch(values, offset=0, compression="none", headers=(), key=None):
    """Header names are bytes. Record n has the time 1000 + n."""
    tail = _varint(len(headers)) + b"".join(_field(name) + _field(it) for name, it in headers)
    records = b"".join(
        _field(b"\0" + _varint(n) * 2 + _field(key) + _field(value) + tail)
        for n, value in enumerate(values)
    )
    (number, compress), last = CODECS[compression], len(values) - 1
    checked = struct.pack(">hiqqqhii", number, last, 1000, 1000 + last, -1, -1, -1, last + 1)
    checked += bytes(compress(records))
    start = offset, len(checked) + 9, -1, 2, google_crc32c.value(checked)
    return struct.pack(">qiibI", *start) + checked


def produce_batches(deployment, topic, batches, partition=0):
    async def send():
        client = AIOKafkaClient(bootstrap_servers=deployment.settings.kafka.brokers)
        try:
            await client.bootstrap()
            for data in batches:
                topics = [(deployment.settings.topic(topic), [(partition, data)])]
                request = ProduceRequest(None, -1, 30_000, topics)
                reply = await client.send(client.get_random_node(), request)
                assert reply.topics[0][1][0][1] == 0, reply
        finally:
            await client.close()

    asyncio.run(send())
