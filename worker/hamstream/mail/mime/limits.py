"""How much of a mail is read and kept. Whatever is cut is marked in the mail's damage."""

MAX_MAIL_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 32
MAX_PARTS = 500  # that are listed; text is still read from later ones
MAX_SPLIT_PARTS = 1000  # of a report or a forwarding mail

MAX_HEADERS = 1000
MAX_HEADER_BYTES = 64 * 1024  # together; past either limit only the key headers are kept
MAX_VALUE_BYTES = 16 * 1024
MAX_NAME_BYTES = 100  # of a header, a type, a charset or a transfer encoding
MAX_JOINED_BYTES = 256  # of a boundary or a charset that was sent in pieces
MAX_FILE_NAME_BYTES = 2048
MAX_LISTING_BYTES = 64 * 1024  # of PART and ATTACHMENT sections together

# One part may take half of what is left, so that a huge part cannot hide the next.
MAX_TEXT_BYTES = 256 * 1024
MAX_HTML_BYTES = 448 * 1024
MIN_PART_BYTES = 2048  # a part may always take this much of what is left
HINT_BYTES = 4096  # at the start of a text, in which an escape or a meta tag tells its charset

# Nested parts are searched once for each level. A unit is about one line looked at.
MAX_WORK = 40_000_000
PART_WORK = 40
CALENDAR_LINE_WORK = 8
CODEC_WORK = 400  # a piece of a header may take a call to Python
