import asyncio
import subprocess
import sys

import pytest
import uvloop
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from hamstream.kafka.internals import open_connection

HOST_PROGRAM = """
import asyncio, logging, sys
import aiokafka, aiokafka.admin

def state():
    modules = [it for name, it in sys.modules.items() if name.startswith("aiokafka")]
    classes = [it for module in modules for it in vars(module).values() if isinstance(it, type)]
    owners = [it for it in modules + classes if "aiokafka" in repr(it)]
    return {(id(it), name): value for it in owners for name, value in vars(it).items()
            if not isinstance(value, int)}  # aiokafka counts its clients

async def send():
    async with Client() as client:
        await client.send_mail(b"Subject: hello")

before = state()
from hamstream import Client
asyncio.run(send())
after = state()
print([key for key, value in before.items() if after[key] is not value])
print(logging.getLogger("aiokafka").handlers, "numba" in sys.modules)
"""


def test_a_host_program_with_its_own_worker_py_keeps_its_aiokafka_unchanged(deployment, tmp_path):
    (tmp_path / "worker.py").write_text(HOST_PROGRAM)
    done = deployment.run(program=(sys.executable, tmp_path / "worker.py"))
    assert done.stdout == "[]\n[] False\n"
    assert len(deployment.values("events")) == 1


@pytest.mark.parametrize(
    "change",
    ["del aiokafka.AIOKafkaClient._get_conn", "aiokafka.AIOKafkaClient.bootstrap = lambda self: 0"],
)
def test_an_aiokafka_that_lacks_a_name_is_refused_at_import(change):
    code = f"import aiokafka; {change}; from hamstream import Client"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: hamstream needs AIOKafkaClient." in done.stderr


def test_a_write_just_after_the_broker_hung_up_is_a_broken_connection(kafka):
    async def write():
        host, port = kafka.split(",")[0].split(":")
        connection = await open_connection(host, int(port))
        connection._writer.transport.abort()
        await asyncio.sleep(0)
        assert connection._writer  # aiokafka closes its side only in a later turn of the loop
        with pytest.raises(KafkaConnectionError):
            await connection.send(MetadataRequest([]))
        assert not connection.connected()

    uvloop.run(write())
