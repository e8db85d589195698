"""hamstream: a streaming spam classifier for mail systems built on Kafka.

    async with Client() as client:
        await client.send_mail(raw, id="4f2a")
        await client.send_label("spam", id="4f2a", reporter="user-17")

The names below are the public API. They load on first use, so that commands start quickly.
"""

lazy from hamstream.classifier import Classifier
lazy from hamstream.client import Client, decode_verdict, encode_label, encode_mail
lazy from hamstream.errors import Retry, Stop
lazy from hamstream.kafka.clients import TooLarge
lazy from hamstream.mail.records import Clue, Source, Verdict
lazy from hamstream.settings import load_settings

__version__ = "0.3.0"
__all__ = ["Classifier", "Client", "Clue", "Retry", "Source", "Stop", "TooLarge", "Verdict"]
__all__ += ["decode_verdict", "encode_label", "encode_mail", "load_settings"]
