"""Every tuned value of the `weighted` kind. docs/scoring.md and docs/learning.md give the formulas.

A change to a default changes the counts, so it requires a new `ALGORITHM_VERSION`. Margins are in
log-odds. Windows are in journal records. A pair holds the value for ham and the value for
every other class.
"""

from msgspec import Struct

type ClassPair = tuple[float, float]


class Parameters(Struct, frozen=True):
    """Only benchmarks use other values than the defaults."""

    # Scoring.
    smoothing: float = 180  # the count that each class is assumed to have of each token
    agreement_scale: float = 3200  # from this count on, a token gains by one-sided labels
    position_scale: float = 30  # tokens after this position have less and less influence
    ham_discount: float = 0.55  # multiplies ham's terms, since its words are easy to copy into spam
    max_log_odds: float = 48
    neutral_mass: float = 85  # evidence for neither class, which every mail is assumed to have
    neutral_mass_per_token: float = 1.1
    # The most log-odds that a verdict gives ham, or another class, for having fewer trusted labels.
    max_prior_correction: ClassPair = (6.3, 0.95)
    prior_label_count: float = 100  # a class with this few, against very many, gains the most

    # The update rule.
    learning_rate: float = 40  # weight per log-odds of missing margin
    min_weight_change: float = 38  # smaller changes are skipped, which saves writes
    max_weight: int = 1700  # of a person's label
    target_margin: ClassPair = (10, 12.3)  # of trusted labels and self-labels
    user_target_margin: ClassPair = (10.5, 18.5)
    self_max_weight: ClassPair = (125, 62)
    self_min_margin: ClassPair = (2.2, 3.8)  # of a verdict that is, or may become, a self-label

    # Replay. A round updates one sample of each source and class.
    buffer_sizes: tuple[int, int, int] = (2000, 1000, 4000)  # by class: trusted, user, self
    base_replay_rounds: int = 2  # after a self-label, or a user's label that changed a weight
    replay_rounds_per_weight: float = 0.05  # for each unit of weight that a record has changed
    max_replay_rounds: int = 128

    # Limits on users' labels.
    plausibility_midpoint: float = -3.3  # the reference margin at which it is one half
    plausibility_scale: float = 2.2
    # The share of a mail's tokens, novel and common to others' reports, that halves implausibility.
    corroboration_share: float = 0.07
    corroboration_sample_count: int = 7  # reports, and old self-labels, that it is compared with
    novelty_window: int = 450  # a token of a self-label that is older than this is not novel
    confirmation_margin: float = 8  # a label with this margin confirms what is already known
    confirmation_credit: float = 0.5  # each confirmation raises its reporter's limits by this share
    reporter_window: int = 1500
    reporter_label_limit: float = 5.5
    reporter_implausible_limit: float = 2
    flood_window: int = 120
    flood_label_limit: float = 40
    flood_implausible_limit: ClassPair = (20, 6.5)  # higher for ham, so that rescues are learned
    flood_share_limit: float = 4  # the most that one reporter, or another tenant, adds to a flood
    hold_factor: float = 0.02  # a label is held if its reporter and flood factors are below this


DEFAULT_PARAMETERS = Parameters()
