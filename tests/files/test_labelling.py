import pytest

from hamstream.files.filters import Filter
from hamstream.files.labelling import label_mailbox
from hamstream.files.mailboxes import Filed

LOCAL = "Received: from localhost (localhost [127.0.0.1]) by mx.example.org\n"
ARRIVAL = "Received: from localhost ([127.0.0.1] [192.0.2.7])\n\tby mx.example.org\n"
YES, NO = "X-Spam-Status: Yes, score=9.1\n\ttests=BAYES_99\n", "X-Spam-Status: No, score=0.1\n"
OURS = "X-Hamstream-Verdict: spam\nX-Spam-Flag: YES\n"


def mail(top="", bottom="", in_junk=False):
    raw = f"{LOCAL}{top}{ARRIVAL}Received: by pc\nSubject: hello\n{bottom}\n{YES}"
    return Filed("", raw.encode(), in_junk)


def labels(mails, name="spamassassin"):
    notices = []
    return label_mailbox("box", mails, name and Filter(name), notices.append), notices


@pytest.mark.parametrize(
    ("name", "headers", "label"),
    [
        ("spamassassin", f"X-Spam-Flag: YES\n{YES}", "spam"),
        ("spamassassin", NO, "ham"),
        ("spamassassin", "X-Spam-Status: Nonsense\n", None),
        ("spamassassin", "X-Bogosity: Ham\n", None),
        ("amavis", "x-spam-flag:\n NO\nX-Spam-Status: No, score=-1 tagged_above=-99\n", "ham"),
        ("rspamd", "X-Spam: Yes\nX-Spamd-Result: default: False [8.20 / 15.00];\n", "spam"),
        ("rspamd", "X-Spamd-Result: default: False [8.20 / 15.00];\n", None),
        ("rspamd", "X-Spamd-Result: default: False [-0.10 / 15.00];\n\tMIME_GOOD(-0.1)\n", "ham"),
        ("rspamd", "X-Spamd-Result: default: True [18.00 / 15.00];\n", "spam"),
        ("rspamd", "X-Rspamd-Action: no action\n", "ham"),
        ("rspamd", "X-Rspamd-Action: add header\n", "spam"),
        ("rspamd", "X-Rspamd-Action: greylist\n", None),
        ("bogofilter", "X-Bogosity: Spam, tests=bogofilter, spamicity=1.0\n", "spam"),
        ("bogofilter", "X-Bogosity: Ham, tests=bogofilter, spamicity=0.0\n", "ham"),
        ("bogofilter", "X-Bogosity: Unsure, tests=bogofilter, spamicity=0.5\n", None),
        ("dspam", "X-DSPAM-Result: Spam\n", "spam"),
        ("dspam", "X-DSPAM-Result: Innocent\n", "ham"),
        ("dspam", "X-DSPAM-Result: Whitelisted\n", "ham"),
        ("microsoft", "X-MS-Exchange-Organization-SCL: -1\n", "ham"),
        ("microsoft", "X-MS-Exchange-Organization-SCL: 3\n", None),
        ("microsoft", "X-MS-Exchange-Organization-SCL: 5\n", "spam"),
        ("microsoft", "X-Forefront-Antispam-Report:\n CIP:192.0.2.7;SCL:9;DIR:INB;\n", "spam"),
        ("microsoft", "X-Forefront-Antispam-Report: SCL:1;SFV:NSPM;DIR:OUT;\n", None),
        ("microsoft", "X-Forefront-Antispam-Report-Untrusted: SCL:1;\n", None),
    ],
)
def test_each_filters_usual_headers(name, headers, label):
    with_crlf = Filed("", mail(headers).raw.replace(b"\n", b"\r\n"), False)
    for variant in (mail(top=headers), mail(bottom=headers), with_crlf):
        found, notices = labels([variant], name)
        assert found == [label]
        assert label or notices[0].startswith("left out 1 in box: ")


def test_a_header_above_the_arrival_overrules_the_senders():
    assert labels([mail(YES, NO), mail(NO, YES)])[0] == ["spam", "ham"]


def test_headers_that_a_sender_could_have_written_must_agree():
    found, (notice,) = labels([mail(bottom=NO + YES), mail(bottom=YES + NO), mail(bottom=NO)])
    assert found == [None, None, "ham"]
    assert notice.startswith("left out 2 in box: the headers of spamassassin disagree")


def test_a_sender_gains_nothing_by_pushing_the_real_header_out_of_sight():
    assert labels([mail(bottom=NO + "X-Filler: a\n" * 30_000 + YES)])[0] == [None]


def test_where_the_filter_writes_on_top_a_lone_header_below_is_the_senders():
    assert labels([mail(NO), mail(NO), mail(bottom=NO)])[0] == ["ham", "ham", None]


def test_a_user_who_moved_a_mail_overrules_the_filter():
    assert labels([mail(YES), mail(NO, in_junk=True), mail(YES, in_junk=True), mail(NO)]) == (
        ["ham", "spam", "spam", "ham"],
        [
            "took 1 as ham in box: spamassassin said spam, but it was moved out of junk",
            "took 1 as spam in box: spamassassin said ham, but it was moved to junk",
        ],
    )


def test_marked_spam_is_no_rescue_at_a_site_that_does_not_move_it():
    assert labels([mail(YES), mail(YES), mail(NO, in_junk=True)])[0] == ["spam"] * 3


def test_our_own_flag_and_filing_are_no_label():
    mails = [mail(OURS + it, in_junk=True) for it in ("", NO, YES)]
    assert labels([*mails, mail(OURS), mail(OURS + NO)])[0] == [None, None, "spam", None, "ham"]


def test_by_folder_alone_mail_counts_unless_our_verdict_filed_it():
    verdicts = ["", *(f"X-Hamstream-Verdict: {it}\n" for it in ("ham", "unsure", "spam"))]
    assert labels([mail(it) for it in verdicts], None)[0] == ["ham", None, "ham", "ham"]
    in_junk = [mail(it, in_junk=True) for it in verdicts]
    assert labels(in_junk, None)[0] == ["spam", "spam", "spam", None]
