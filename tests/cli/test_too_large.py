"""A mail that its topic refuses is named, and every other mail is sent once."""

import pytest

from tests.support.topics import create_topic

# Under this limit, one mail is refused in a batch with others, one alone, and one by the client.
# The batches of the small ones are refused too.
LIMIT = {"max.message.bytes": "100000"}
SIZES = {3: 150_000, 7: 2_000_000, 9: 81 << 20}


@pytest.fixture(scope="module")
def mails(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mails")
    for n in range(12):
        (folder / f"{n}.eml").write_bytes(b"Subject: %d\n\n" % n + b"x" * SIZES.get(n, 40_000))
    return folder


@pytest.mark.parametrize(
    ("topic", "command"),
    [("events", ["send"]), ("feedback", ["feedback", "spam"]), ("feedback", ["train", "--spam"])],
)
def test_the_others_are_sent_once_and_in_order(deployment, mails, topic, command):
    create_topic(deployment, topic, LIMIT)
    if command[0] == "train":
        deployment.start("learner")

    done = deployment.run(*command, mails, status=1)

    sent = [int(it["raw"].split()[1]) for it in deployment.values(topic)]
    assert sent == [n for n in range(12) if n not in SIZES]
    assert {n for n in range(12) if f"/{n}.eml: " in done.stderr} == SIZES.keys()
    assert "left out 3 mails" in done.stderr
    assert " 9 " in f" {done.stdout}"
