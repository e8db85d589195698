"""The type of a progress bar, so that long work need not know how its progress is shown."""

from collections.abc import Callable
from contextlib import AbstractContextManager

# Takes a title and a total, and gives a function that advances the bar.
ProgressBar = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
