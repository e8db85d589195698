"""`hamstream` with a scorer that reads no mail: what Kafka's client and our loop cost alone."""

import msgspec

from hamstream.cli.main import main
from hamstream.jobs.scorer import Scorer
from hamstream.kafka.job import Effects
from hamstream.mail.records import Source, Verdict

ID = "0" * 32
VERDICT = msgspec.msgpack.encode(
    Verdict(ID, "ham", -1.0, {"ham": 0.7, "spam": 0.3}, "default", 1, Source("events", 0, 1, 2**40))
)


async def handle(self, records):
    effects = Effects()
    for record in records:
        effects.publish[self._verdicts, record.partition].append((ID.encode(), VERDICT, ()))
    return effects


if __name__ == "__main__":
    Scorer.handle = handle
    main()
