"""Compiles the kernels into their cache. An image's build runs `python -m hamstream.warm`."""

from hamstream.mail.batches import Mails
from hamstream.mail.deliveries import deliveries_of, tenant_hash
from hamstream.mail.events import Event
from hamstream.mail.mime import parse, parse_with_fingerprints
from hamstream.mail.senders import sender_hash, senders_of
from hamstream.mail.tokens import token_names, tokenize
from hamstream.model import exact
from hamstream.model.hashed_counts import HashedCounts
from hamstream.model.model import Model
from hamstream.model.parameters import Parameters
from hamstream.model.rule_table import RuleTable
from hamstream.model.sender_votes import Report
from hamstream.model.settings import ModelSettings, Thresholds

_MAIL = b"Subject: warm\n\nup\n"


def warm() -> None:
    """Load every kernel now. A job that compiled them in its first batch would miss heartbeats."""
    parse_with_fingerprints([_MAIL])
    token_names(Mails.join([parse([_MAIL]).mail(0)]), 0)
    tokens = tokenize(parse([_MAIL]))
    for kind in ("weighted", "bernoulli", "multinomial"):
        model = Model(ModelSettings(kind=kind, max_tokens=100))
        model.add_weight(tokens, 1, 1)
        model.apply(model.take_changes())
        model.classify(tokens, Thresholds(), clues=1)
        model.add_weight(tokens, 1, -1)
        model.load_bucket(0, b"")
    HashedCounts(2, Parameters()).compute_log_odds(tokens, 0)
    exact.exp(0.0)
    _warm_tenants(Model(ModelSettings(max_tokens=100)))


def _warm_tenants(model: Model) -> None:
    mails, tenant = parse([_MAIL]), tenant_hash("tenant")
    tokens, senders = tokenize(mails), senders_of(mails)
    deliveries = deliveries_of([Event(0, _MAIL, tenant="tenant")])
    for _ in range(50):  # enough for the layers' filter to be made anew
        model.add_weight(tokens, 1, 1, tenant)
        model.add_label_count(1, 1, True, tenant)
    scores, _, labels, *_ = model.classify(
        tokens, Thresholds(), deliveries.tenants, senders.addresses
    )
    rules = RuleTable()
    rules.labels(deliveries.tenants, scores, labels, labels, Thresholds())
    rules.actions(deliveries, senders)
    model.sender_votes.vote_for_user(Report(tenant, 1, sender_hash("a@b"), 0, 0, 0, False), True)
    model.sender_votes.of_deliveries(deliveries, senders)


if __name__ == "__main__":
    warm()
