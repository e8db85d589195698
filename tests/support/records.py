"""Kafka records made by hand, and the published schemas."""

import json
from types import SimpleNamespace

import jsonschema
import msgpack

from deploy.local.deployment import ROOT


def record(value, headers=(), offset=7):
    value = msgpack.packb(value) if isinstance(value, dict) else value
    place = {"topic": "mail.events", "partition": 2, "offset": offset, "timestamp": 1000}
    return SimpleNamespace(**place, key=None, value=value, headers=tuple(headers), fault=None)


def schema(name):
    document = json.loads((ROOT / "docs" / "schemas" / f"{name}.json").read_text())
    jsonschema.Draft202012Validator.check_schema(document)
    return jsonschema.Draft202012Validator(document)
