"""Command prefixes that make writing fail for real, also where the tests run as root."""

import os

# Without this capability, root is bound by the modes of its files like any other owner.
UNPRIVILEGED = (
    ("setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all")
    if os.geteuid() == 0
    else ()
)


def file_size_limit(blocks):
    """To the program, the disk is full once a file has so many blocks of 512 bytes."""
    return "sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh"
