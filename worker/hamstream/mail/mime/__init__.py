"""The MIME reader: any bytes in, parsed mails out. See docs/mail.md.

It never refuses a mail, and a mail's result does not depend on the others in its batch.
"""

from hamstream.mail.mime.batch import Part, parse, parse_with_fingerprints, read_headers, split

__all__ = ["Part", "parse", "parse_with_fingerprints", "read_headers", "split"]
