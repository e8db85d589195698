"""Self-labels: which verdicts the service learns from, and what the journal keeps of them."""

import heapq
import math
from collections.abc import Mapping, Sequence

import numpy as np

from hamstream.mail.addresses import address_hash, addresses
from hamstream.mail.batches import Mails, Tokens
from hamstream.mail.journal import JOURNAL_FORMAT, SELF, Label, SelfLabel
from hamstream.mail.tokens import tokenize
from hamstream.model.catalog import ALGORITHM_VERSION
from hamstream.model.parameters import DEFAULT_PARAMETERS, Parameters

_SORTED_RUN_TOKENS = 32
_NO_MAIL = bytes(4)


class SelfLabelSelector[Candidate]:
    """Keeps the `capacity` most informative verdicts until the rate limit allows self-labels.

    A verdict qualifies if it is confident enough to be believed, yet below the target margin. The
    smaller its margin, the more the model learns from it.
    """

    def __init__(self, capacity: int, parameters: Parameters = DEFAULT_PARAMETERS) -> None:
        self._capacity, self._parameters = capacity, parameters
        # Copies of one mail have the same margin, and so take one entry.
        self._by_excess_margin: dict[float, tuple[str, Candidate]] = {}

    def offer(self, probabilities: Mapping[str, float], candidate: Candidate) -> None:
        """Consider a verdict with these `probabilities` of the classes, whatever its label."""
        name = max(probabilities, key=probabilities.__getitem__, default="")
        if not 0 < (probability := probabilities.get(name, 0)) < 1:
            return
        margin, pair_index = math.log(probability / (1 - probability)), name != "ham"
        min_margin = self._parameters.self_min_margin[pair_index]
        if min_margin <= margin < self._parameters.target_margin[pair_index]:
            self._by_excess_margin.setdefault(margin - min_margin, (name, candidate))
            if len(self._by_excess_margin) > 2 * self._capacity:
                best = heapq.nsmallest(self._capacity, self._by_excess_margin.items())
                self._by_excess_margin = dict(best)

    def take(self, count: int) -> list[tuple[str, Candidate]]:
        """Return the best `count` candidates with their classes, and discard the rest.

        A `count` of 0 keeps all.
        """
        if count < 1:
            return []
        candidates, self._by_excess_margin = self._by_excess_margin, {}
        return [candidates[key] for key in heapq.nsmallest(min(count, self._capacity), candidates)]


def create_self_label(
    label: str,
    fingerprint: bytes,
    mail: bytes,
    tokens: Tokens,
    time_ms: int,
    tenant: str | None,
    recipients: Sequence[str] = (),
) -> Label:
    """Return the journal record of a self-label on the parsed `mail`, which holds only hashes.

    Each run of `tokens` is sorted. That keeps their rough positions, and loses the order of words.
    """
    runs = np.arange(len(tokens.hashes)) // _SORTED_RUN_TOKENS
    hashes = tokens.hashes[np.lexsort((tokens.hashes, runs))].astype("<u8").tobytes()
    mail_addresses = {word for word in addresses(mail) if "@" in word} | set(
        map(str.lower, recipients)
    )
    address_hashes = sorted(address_hash(address, fingerprint) for address in mail_addresses)
    content = SelfLabel(label, ALGORITHM_VERSION, hashes, address_hashes)
    return Label(
        JOURNAL_FORMAT, SELF, time_ms, 0, fingerprint, _NO_MAIL, SELF, tenant, self_label=content
    )


def tokenize_labels(labels: Sequence[Label]) -> list[Tokens]:
    """Return the tokens of each of `labels`, whether it holds a parsed mail or hashes."""
    batch = tokenize(Mails.join([label.mail for label in labels]))
    return [
        Tokens.join([np.frombuffer(label.self_label.hashes, "<u8")])
        if label.self_label
        else batch.of(index)
        for index, label in enumerate(labels)
    ]
