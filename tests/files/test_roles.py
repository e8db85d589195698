import pytest

from hamstream.files.roles import folder_role

NAMES = {
    "junk": [".INBOX.Junk", "Junk E-mail", "[Gmail].Spam", ".Junk.Archive", ".&BCEEPwQwBDw-"],
    "sent": ["Sent Items", "sent-mail-2019", "Sent.mbox.gz", "Sent.sbd", "Éléments envoyés"],
    "drafts": [".Entw&APw-rfe", "Entwu\u0308rfe"],
    "trash": ["Deleted Messages", ".Trash.Inbox"],
    "inbox": ["INBOX", ".INBOX.Work", "Not Spam", ".Junk.Ham"],
    None: ["Presentations", "spamassassin-users", "2024", "R&D-notes", "cur"],
}


@pytest.mark.parametrize(("role", "name"), [(r, n) for r, names in NAMES.items() for n in names])
def test_a_folder_is_known_by_its_usual_names(role, name):
    assert folder_role(name) == role
