import pytest

from hamstream.files.dates import mail_time

NOON = 1_704_110_400  # 2024-01-01 12:00 UTC


@pytest.mark.parametrize(
    "raw",
    [
        b"Date: Mon, 1 Jan 2024 12:00:00 +0000\n\n",
        b"\xef\xbb\xbf\r\nDATE: 1 Jan 2024\r\n 13:00 +0100 (CET)\r\n\r\n",
        b"Date: Mon, 1 Jan 2024 12:00:00",
        b"Date: 1 Jan 2038 00:00 +0000\nReceived: by a; id 1;\n\t1 Jan 2024 07:00:00 -0500\n"
        b"Received: by b; 1 Jan 2020 00:00:00 +0000\n\n",
        b"Received: by a\nDate: 1 Jan 2024 12:00 GMT\n\n",
    ],
)
def test_the_time_is_the_newest_received_header_or_else_the_date(raw):
    assert mail_time(raw) == NOON


@pytest.mark.parametrize(
    "raw",
    [b"", b"Date: \xff\n", b"Date: 1 Jan 99999 12:00\n", b"To: a\n\nDate: 1 Jan 2024 12:00 GMT\n"],
)
def test_mail_without_a_usable_date_has_no_time(raw):
    assert mail_time(raw) is None
