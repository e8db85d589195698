import email
import email.policy
from random import Random

import pytest

from deploy.local.mailgen import campaign, ham, phishing, spam, write_corpus
from hamstream.files.dates import mail_time
from hamstream.files.index import read_index


@pytest.mark.parametrize("make", [ham, spam, phishing, campaign])
def test_generated_mail_is_sound_distinct_and_repeatable(make):
    rng = Random(1)
    mails = [make(rng) for _ in range(60)]
    messages = [email.message_from_bytes(raw, policy=email.policy.strict) for raw in mails]
    assert all(message.get_body().get_content().strip() for message in messages)
    assert not any(value.defects for message in messages for value in message.values())
    assert len({message["Message-ID"] for message in messages}) == len(mails)
    assert make(Random(1)) == mails[0]


def test_a_written_corpus_has_both_classes_in_order_of_date(tmp_path):
    entries = read_index(write_corpus(tmp_path, 40, seed=1))
    times = [mail_time(entry.read()) for entry in entries]
    assert {entry.label for entry in entries} == {"ham", "spam"}
    assert len(set(times)) == 40
    assert times == sorted(times)
