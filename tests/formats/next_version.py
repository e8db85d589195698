"""The present command with ALGORITHM_VERSION raised by 1: `python -m tests.formats.next_version`.

Unlike the `next_algorithm` variant, it keeps the tokenizer, so `Rig.check` can recompute its counts
and scores.
"""

from hamstream.cli.main import main
from hamstream.model import catalog

if __name__ == "__main__":
    catalog.ALGORITHM_VERSION += 1
    main()
