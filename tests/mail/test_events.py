import base64
import json
import struct
import tracemalloc

import msgpack
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hamstream.errors import Reject
from hamstream.mail import events
from hamstream.mail.events import read_event, read_feedback
from hamstream.mail.mime import parse
from hamstream.mail.records import DeadLetter, Source, Verdict
from hamstream.mail.tokens import token_names
from tests.support.records import record, schema

MAIL = "From: shop@example.org\nSubject: offer\n\ncafé half price\n".encode()
LATIN = b"Subject: offer\n\ncaf\xe9 half price\n"


def as_json(fields):
    return json.dumps(fields).encode()


def tokens_of(value):
    return set(token_names(parse([read_event(record(value)).raw]), 0))


@pytest.mark.parametrize(
    ("value", "raw"),
    [
        ({"raw": MAIL}, MAIL),
        ({"raw": MAIL.decode()}, MAIL),
        ({"raw": MAIL, "subject": None, "tenant": None, "meta": None, "unknown": [1]}, MAIL),
        ({"raw": None, "raw_base64": base64.b64encode(MAIL)}, MAIL),
        ({"raw": MAIL, "id": b"bytes"}, MAIL),
        (as_json({"raw": MAIL.decode()}), MAIL),
        (b"\xef\xbb\xbf\r\n " + as_json({"raw": MAIL.decode()}) + b"\r\n", MAIL),
        (as_json({"raw_base64": base64.encodebytes(MAIL).decode()}), MAIL),
        (
            as_json({"raw_base64": base64.urlsafe_b64encode(b"a: ???>>>~").decode().rstrip("=")}),
            b"a: ???>>>~",
        ),
        (MAIL, MAIL),
        (
            b"From shop@example.org Mon Jan  4\n" + MAIL,
            b"From shop@example.org Mon Jan  4\n" + MAIL,
        ),
        (b"broken first line\n" + MAIL, b"broken first line\n" + MAIL),
        (msgpack.packb({"raw": LATIN}, use_bin_type=False), LATIN),
        (as_json({"raw": LATIN.decode(errors="surrogateescape")}), LATIN),
        (b'{"raw": "Subject: offer\\n\\ncaf\xe9 half price\\n"}', LATIN),
        ({"id": "a", "subject": None, "text": None}, b""),
    ],
)
def test_each_form_of_an_event_gives_its_mail(value, raw):
    assert bytes(read_event(record(value)).raw) == raw


@pytest.mark.parametrize(
    "headers",
    [
        {"List-Id": "<news.example.org>"},
        {"List-Id": ["<news.example.org>"], "Content-Transfer-Encoding": "base64", "X": None},
        [["List-Id", "<news.example.org>"]],
        [{"name": "List-Id", "value": "<news.example.org>"}],
        "List-Id:\r\n <news.example.org>\r\n",
    ],
)
def test_mail_parsed_upstream_has_the_tokens_of_its_raw_twin(headers):
    fields = {"headers": headers, "subject": "offer", "text": "café mug"}
    fields |= {"from": {"name": "Shop", "address": "shop@example.org"}, "to": ["a@example.org"]}
    raw = (
        "List-Id: <news.example.org>\nSubject: offer\nFrom: Shop <shop@example.org>\n"
        "To: a@example.org\nContent-Type: text/plain; charset=utf-8\n\ncafé mug"
    )
    assert tokens_of(fields) == tokens_of(as_json(fields)) == tokens_of(raw.encode())


def test_text_and_html_are_both_read_and_a_field_cannot_start_another_header():
    tokens = tokens_of({"subject": "one\n\ntwo", "text": "plain", "html": "<b>marked</b>"})
    assert {"subject:two", "hidden:plain", "marked"} <= tokens
    assert "two" not in tokens


@pytest.mark.parametrize(
    ("given_id", "headers", "expected"),
    [
        ("a", [("id", b"b")], "a"),
        (17, [], 17),
        (0, [], 0),
        (17.0, [], 17),
        (2**70, [], str(2**70)),
        (None, [("id", b"b")], "b"),
        (None, [("id", b"\xff\x01")], "ff01"),
        ("", [("id", None)], "mail.events:2:7"),
    ],
)
def test_the_id_is_the_field_then_the_header_then_the_place(given_id, headers, expected):
    assert read_event(record(as_json({"id": given_id, "text": "x"}), headers)).id == expected


@pytest.mark.parametrize(
    "meta", ["text", [1], {(1, 2): 3}, {"odd": msgpack.ExtType(5, b"x")}, {"large": "x" * 70_000}]
)
def test_meta_that_is_no_small_map_is_dropped_and_the_mail_is_kept(meta):
    event = read_event(record({"raw": MAIL, "meta": meta}))
    assert (event.raw, event.meta, event.damage) == (MAIL, None, ("bad_meta",))


@pytest.mark.parametrize(
    ("levels", "damage"), [(512, ()), (513, ("bad_meta",)), (20_000, ("bad_meta",))]
)
def test_meta_that_readers_of_verdicts_would_find_too_deep_is_dropped(levels, damage):
    lists = levels - 1
    for value in (
        b'{"text":"hi","meta":{"a":%b%b}}' % (b"[" * lists, b"]" * lists),
        b"\x82\xa4text\xa2hi\xa4meta\x81\xa1a%b\xc0" % (b"\x91" * lists),
    ):
        assert read_event(record(value)).damage == damage


either_format = pytest.mark.parametrize("encode", [msgpack.packb, as_json])


@either_format
@pytest.mark.parametrize(
    ("recipient", "expected"),
    [
        ("Ann@example.org", "Ann@example.org"),
        pytest.param("é" * 1024, "é" * 1024, id="longest"),
        (17, "17"),
        (0, "0"),
        (["ann"], ["ann"]),
        (["ann", "", 17], ["ann", "17"]),
        (["x" * 1000] * 130, ["x" * 1000] * 130),
        *((empty, None) for empty in (None, "", [], [""])),
    ],
)
def test_a_recipient_is_a_name_or_a_list_of_names(encode, recipient, expected):
    fields = {"text": "words", "recipient": recipient}
    schema("event").validate(fields)
    event = read_event(record(encode(fields)))
    assert (event.recipient, event.damage) == (expected, ())


@either_format
@pytest.mark.parametrize(
    "recipient",
    [
        *(True, 1.5, {"name": "ann"}, ["ann", None], [["ann"]]),
        pytest.param("x" * 1025, id="too long"),
        ["ann", "x" * 1025],
        ["x" * 1000] * 131,
    ],
)
def test_any_other_recipient_is_dropped_and_the_rest_is_kept(encode, recipient):
    event = read_event(
        record(encode({"raw": MAIL.decode(), "tenant": "a", "recipient": recipient}))
    )
    assert (event.raw, event.tenant) == (MAIL, "a")
    assert (event.recipient, event.damage) == (None, ("bad_recipient",))


def test_each_dropped_field_has_its_code():
    event = read_event(record({"raw": MAIL, "meta": 1, "recipient": {}}))
    assert event.damage == ("bad_meta", "bad_recipient")


@either_format
def test_tenant_only_is_a_boolean(encode):
    def read(**fields):
        return read_feedback(record(encode({"id": "a", "tenant": "b", **fields}))).tenant_only

    assert read(tenant_only=True)
    assert not any([read(), read(tenant_only=None), read(tenant_only=False)])
    with pytest.raises(Reject, match="tenant_only"):
        read(tenant_only="false")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"", "undecodable"),
        (b"\xc1\x00secret", "undecodable"),
        (b"secret words", "undecodable"),
        (b'[{"raw": "secret"}]', "undecodable"),
        (b'{"raw": "secret', "undecodable"),
        (msgpack.packb({"raw": b"secret"})[:-2], "undecodable"),
        (b"\x00\x00\x00\x00\x01" + MAIL, "undecodable"),
        ({"id": "a", "body": "secret"}, "no_mail"),
        ({"raw": ["secret"]}, "bad_field"),
        ({"raw_base64": "secre"}, "bad_field"),
        ({"raw_base64": "Subject: secrets!\n\nab"}, "bad_field"),
        ({"raw": MAIL, "id": "secret" * 200}, "bad_field"),
    ],
)
def test_a_value_that_holds_no_mail_is_rejected_without_quoting_it(value, reason):
    with pytest.raises(Reject) as raised:
        read_event(record(value))
    assert raised.value.reason == reason
    assert "secre" not in raised.value.detail


HUGE = struct.pack(">I", 2**32 - 1)
HOSTILE = {
    "deep msgpack": lambda: b"\x81\xa1x" + b"\x91" * 1_000_000 + b"\xc0",
    "deep JSON": lambda: b'{"x":' + b"[" * 400_000,
    "declared map": lambda: b"\xdf" + HUGE,
    "declared array": lambda: b"\x81\xa7headers\xdd" + HUGE,
    "declared bytes": lambda: b"\x81\xa3raw\xc6" + HUGE,
    "wide msgpack": lambda: b"\x81\xa3raw\xdd" + struct.pack(">I", 10**7) + b"\x80" * 10**7,
    "wide JSON": lambda: b'{"raw":[' + b"{}," * 3_000_000 + b"{}]}",
    "wide headers": lambda: b'{"headers":[' + b"{}," * 3_000_000 + b"{}]}",
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_value_is_rejected_in_bounded_memory(name):
    value = HOSTILE[name]()
    tracemalloc.start()
    try:
        with pytest.raises(Reject):
            read_event(record(value))
        assert tracemalloc.get_traced_memory()[1] < 3 * len(value) + 4_000_000
    finally:
        tracemalloc.stop()


NAMES = [field.encode_name for field in msgspec.structs.fields(events._Wire)]
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text()
    | st.binary(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(
    st.dictionaries(st.sampled_from(NAMES), ANYTHING, max_size=4),
    st.integers(0, 99),
    st.binary(max_size=2),
)
def test_any_value_gives_a_mail_or_a_rejection(fields, at, noise):
    for whole in (msgpack.packb(fields), json.dumps(fields, default=repr).encode()):
        for value in (whole, whole[:at] + noise + whole[at + 1 :]):
            try:
                event = read_event(record(value))
                assert isinstance(event.raw, bytes | memoryview)
                assert msgspec.json.decode(msgspec.json.encode(event.id)) == event.id
                feedback = read_feedback(record(value))
                assert (feedback.raw, feedback.source, feedback.id) != (None, None, None)
            except Reject as reject:
                reason = reject.reason
                assert reason in ("undecodable", "no_mail", "bad_field")


def test_an_id_in_bytes_stays_distinct_and_meta_keeps_its_bytes():
    event = read_event(record({"id": b"\xfe" * 16, "raw": MAIL, "meta": {"hash": b"\xff"}}))
    assert (event.id, event.meta) == ("fe" * 16, {"hash": b"\xff"})


def test_feedback_with_its_whole_mail_needs_no_event():
    feedback = read_feedback(record({"label": "spam", "raw": MAIL, "id": "a", "source": "webmail"}))
    assert (feedback.raw, feedback.names_an_event) == (MAIL, False)


def test_feedback_names_its_mail_by_bytes_source_or_id():
    source = {"topic": "mail.events", "partition": 1, "offset": 5, "timestamp": 9}
    by_source = read_feedback(record({"label": "spam", "source": source, "raw": None}))
    assert (by_source.raw, by_source.source) == (None, Source("mail.events", 1, 5, 9))
    by_id = read_feedback(record(as_json({"label": "ham", "id": 17, "reporter": 4, "text": None})))
    assert (by_id.raw, by_id.id, by_id.reporter) == (None, "17", "4")
    with pytest.raises(Reject, match="no mail, source or id"):
        read_feedback(record({"label": "spam"}))


def test_the_schemas_name_exactly_the_fields_of_the_records():
    def named(name):
        return set(schema(name).schema["properties"])

    assert named("event") | named("feedback") == set(NAMES)
    assert named("verdict") == set(Verdict.__struct_fields__)
    assert named("dead-letter") == set(DeadLetter.__struct_fields__)


@pytest.mark.parametrize(("name", "read"), [("event", read_event), ("feedback", read_feedback)])
def test_each_type_that_a_schema_allows_is_read(name, read):
    samples = {"string": "YQ==", "number": 1.5, "integer": 1, "array": ["a"], "null": None}
    samples["boolean"] = True
    samples["object"] = {"topic": "t", "partition": 0, "offset": 0}
    for field, rule in schema(name).schema["properties"].items():
        for kind in rule["type"]:
            fields = {field: samples[kind], "html" if field == "text" else "text": "words"}
            schema(name).validate(fields)
            assert read(record(as_json(fields))).raw
