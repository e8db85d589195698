"""What defines a model, and what turns its probabilities into a label. Imports no numpy."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MAX_BUCKET_TOKENS = 125  # Redis keeps a hash of up to 128 fields in its compact encoding
MAX_TOKENS = 100_000_000
MAX_EXTRA_TOKENS = 15_000_000  # of tenants' layers, and again of users' votes on senders
MAX_CLASSES = 16
DEFAULT_MIN_LABELS = 50
_HAM_SURPLUS_RATIO = 5


class ModelSettings(Struct, frozen=True):
    """Fixed for a model's life: with a prefix of the journal, they decide every count.

    They are stored, so a field that another release wrote is ignored.
    """

    kind: Literal["weighted", "bernoulli", "multinomial"] = "weighted"
    classes: tuple[str, ...] = ("ham", "spam")
    max_tokens: Annotated[int, Meta(ge=100, le=MAX_TOKENS)] = 2_000_000
    ledger_size: Annotated[int, Meta(ge=1)] = 1_000_000
    smoothing: Annotated[float, Meta(ge=0, le=1000)] = 1.0  # of the textbook kinds alone

    def __post_init__(self) -> None:
        if not 2 <= len(self.classes) <= MAX_CLASSES or len(set(self.classes)) < len(self.classes):
            raise ValueError(f"classes must be 2 to {MAX_CLASSES} different names")
        if self.classes[0] != "ham":
            raise ValueError("the first of the classes must be ham")
        for name in self.classes:
            if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name):
                raise ValueError(f"the class {name!r} must be a short lower-case name, like spam")
            if name in ("unsure", "forget"):
                raise ValueError(f"{name} has a meaning of its own and cannot be a class")

    @property
    def buckets(self) -> int:
        """How many Redis hashes hold the shared counts."""
        return -(-self.max_tokens // MAX_BUCKET_TOKENS)

    @property
    def layer_buckets(self) -> range:
        """The numbers of those that hold all tenants' layers: three quarters as many."""
        count = min(-(-3 * self.buckets // 4), MAX_EXTRA_TOKENS // MAX_BUCKET_TOKENS)
        return range(self.buckets, self.buckets + count)

    @property
    def sender_buckets(self) -> range:
        """The numbers of those that hold users' votes on senders. They are the last."""
        first = self.layer_buckets.stop
        return range(first, first + min(self.buckets, MAX_EXTRA_TOKENS // MAX_BUCKET_TOKENS))

    @property
    def bucket_tokens(self) -> int:
        """The most tokens that one bucket keeps."""
        return self.max_tokens // self.buckets


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    """Read by scorers alone, so they change without retraining."""

    min_labels: Annotated[int, Meta(ge=0)] = DEFAULT_MIN_LABELS
    ham: Annotated[float, Meta(ge=0, le=1)] = 0.1
    spam: Annotated[float, Meta(ge=0, le=1)] = 0.99

    def __post_init__(self) -> None:
        if self.ham > self.spam:
            raise ValueError("the ham threshold cannot be above the spam threshold")


def has_enough_labels(ham_count: Any, other_count: Any, min_labels: int) -> Any:
    """Return whether these label counts suffice for verdicts. They are integers or arrays of them.

    Both must reach `min_labels`. With five times that many ham labels, a fifth suffices for
    `other_count`: a model that knows much ham and little spam does not endanger ham.
    """
    has_ham_surplus = ham_count >= _HAM_SURPLUS_RATIO * min_labels
    has_both = (ham_count >= min_labels) & (other_count >= min_labels)
    return has_both | (has_ham_surplus & (_HAM_SURPLUS_RATIO * other_count >= min_labels))
