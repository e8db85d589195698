"""Starts and stops the local Kafka and Redis, for `deploy/dev up` and `deploy/dev down`.

Usage: python -m deploy.local.updown up|down FOLDER

Standard output carries the export lines and nothing else, so that a shell can evaluate it.
"""

import sys
from pathlib import Path

from deploy.local.kafka_jars import locked
from deploy.local.servers import Kafka, Redis
from hamstream.errors import Stop


def up(folder: Path) -> None:
    redis, kafka = Redis(folder / "redis"), Kafka(folder / "kafka")
    for server in (redis, kafka):
        if not server.running:
            print(f"Starting {type(server).__name__} in {server.folder}", file=sys.stderr)
            server.start(owner=None)
    print(f"export HAMSTREAM_KAFKA_BROKERS={kafka.address}")
    print(f"export HAMSTREAM_REDIS_URL={redis.url}")


def down(folder: Path) -> None:
    for server in (Kafka(folder / "kafka"), Redis(folder / "redis")):
        if server.running:
            server.stop()
            name = type(server).__name__
            print(f"Stopped {name}; its data stays in {server.folder}", file=sys.stderr)


def main(action: str, folder: str) -> None:
    try:
        with locked(Path(folder)):
            {"up": up, "down": down}[action](Path(folder))
    except Stop as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
