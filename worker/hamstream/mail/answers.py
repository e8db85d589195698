"""An answer is a verdict that a door has already given. It travels in its event's Kafka header.

The scorer that reads the event publishes that verdict in place of a new one. So the mail and its
answer reach Kafka in one write, and neither can be there without the other.

The header names the model by its random id. A producer cannot read that id, so it cannot choose its
mail's verdict, and events that are copied to another deployment are scored anew there.
"""

import msgspec

from hamstream.mail.records import Headers, Record, Source, Verdict, encoder, header

ANSWER_HEADER = "hamstream-answer"

_encode = encoder("msgpack").encode
_decode = msgspec.msgpack.Decoder(tuple[str, Verdict]).decode


def answer_headers(model_id: str, verdict: Verdict) -> Headers:
    return ((ANSWER_HEADER, _encode((model_id, verdict))),)


def read_answer(record: Record) -> tuple[str, Verdict] | None:
    """The id of the model that answered, and its verdict with the record as the source."""
    if not (value := header(record, ANSWER_HEADER)):
        return None
    try:
        model_id, verdict = _decode(value)
    except ValueError, RecursionError:
        return None
    verdict.source = Source.of(record)
    return model_id, verdict
