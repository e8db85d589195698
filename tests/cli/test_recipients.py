"""Tenants, recipients and meta on their way in and out: the commands and the client."""

import msgspec
import pytest

from hamstream import Client, Stop, encode_label, encode_mail
from hamstream.cli.verdicts import show_verdicts
from hamstream.mail.events import read_event, read_feedback
from hamstream.mail.records import Verdict
from tests.support.records import record, schema

MAIL = b"From: shop@example.org\nSubject: offer\n\nhalf price\n"


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ([], {}),
        (["--tenant=acme", "--recipient=ann"], {"tenant": "acme", "recipient": "ann"}),
        (["--recipient=ann", "--recipient=bob"], {"recipient": ["ann", "bob"]}),
        (["--meta=n=1", "--meta=q=a=b", "--meta=e="], {"meta": {"n": "1", "q": "a=b", "e": ""}}),
        (["--meta", ' {"n": [1], "q": "a=b"}'], {"meta": {"n": [1], "q": "a=b"}}),
    ],
)
def test_send_puts_its_options_in_the_event(deployment, options, fields):
    deployment.run("send", "--id=a", *options, "-", stdin=MAIL)
    assert deployment.values("events") == [{"id": "a", "raw": MAIL, **fields}]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--meta=word"], "KEY=VALUE"),
        (["--meta==value"], "KEY=VALUE"),
        (['--meta={"q": "a=b"}', "--meta=n=1"], "KEY=VALUE"),
        (['--meta={"n": 1'], "not a JSON object"),
        (["--meta=large=" + "x" * 70_000], "64 KiB"),
        ([f'--meta={{"n": {2**70}}}'], "64 bits"),
        (["--meta=latin=caf\udce9"], "UTF-8"),
        (["--recipient=" + "x" * 1025], "1,024 characters"),
    ],
)
def test_send_refuses_what_the_scorer_would_drop(deployment, options, problem):
    assert problem in deployment.run("send", *options, "-", stdin=MAIL, status=2).stderr


@pytest.mark.parametrize(
    "recipient", [["x" * 1000] * 131, ["ann", None], b"ann", "\udce9", object()]
)
def test_the_client_refuses_a_recipient_that_the_scorer_would_drop(recipient):
    with pytest.raises(Stop, match="the recipient must be"):
        encode_mail(MAIL, recipient=recipient)


async def test_the_client_sends_recipient_and_tenant_only(monkeypatch):
    sent = []

    async def keep(self, topic, partition, records):
        sent.extend(record(value) for _, value, _ in records)

    monkeypatch.setattr(Client, "_publish", keep)
    async with Client() as client:
        await client.send_mail(MAIL, recipient=["ann", "bob"])
        await client.send_label("spam", id="a", tenant_only=True)
        await client.send_label("spam", id="a")

    assert read_event(sent[0]).recipient == ["ann", "bob"]
    assert [read_feedback(it).tenant_only for it in sent[1:]] == [True, False]


def test_a_label_for_one_tenant_must_name_it():
    with pytest.raises(Stop, match="needs a tenant"):
        encode_label("spam", raw=MAIL, tenant_only=True)


def test_train_teaches_one_tenant_only_if_it_is_named(deployment):
    train = "train", "--spam", deployment.folder / "mail.eml"
    train[-1].write_bytes(MAIL)
    deployment.start("learner")

    assert "needs a name" in deployment.run(*train, "--tenant=", status=2).stderr
    deployment.run(*train, "--tenant=acme")
    deployment.run(*train)

    label = {"label": "spam", "raw": MAIL, "reporter": "training"}
    assert deployment.values("feedback") == [label | {"tenant": "acme", "tenant_only": True}, label]


def test_a_verdict_shows_what_decided_it(capsys):
    verdict = Verdict("a", "spam", -3.0, {}, "default", 1, recipient=["ann"], decided_by="rule")
    verdict.damage = ["bad_meta"]

    show_verdicts([verdict], as_json=False)

    assert capsys.readouterr().out.endswith("-3.00  a  (decided by rule, bad_meta)\n")
    schema("verdict").validate(msgspec.to_builtins(verdict))
