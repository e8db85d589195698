"""Readers and writers of stored mail: mailboxes, IMAP accounts, corpus indexes, label archives."""
