"""The active model and the rules, kept current in this process's memory."""

from collections.abc import Sequence

from hamstream.engine.follower import Follower
from hamstream.engine.scoring import Contents, classify
from hamstream.engine.servers import Servers
from hamstream.errors import Retry
from hamstream.mail.events import Event
from hamstream.mail.records import Verdict
from hamstream.model.rule_table import RuleTable
from hamstream.ops import logs
from hamstream.store.model_copy import ModelCopy


class LiveModel:
    """Make it before the catalog is read, so that it gets every rule. Then run its follower."""

    def __init__(self, servers: Servers, log: logs.Logger = logs.log) -> None:
        self.follower = Follower(servers, log)
        self._thresholds = servers.settings.thresholds
        self._rules = RuleTable(servers.settings.authentication.servers)
        servers.models.rule_followers.append(self._rules.add)

    @property
    def id(self) -> str:
        """Of the definition of the model in use. Raises Retry until one is loaded."""
        return self._copy().definition.id

    def classify(
        self, events: Sequence[Event], clues: int, contents: Contents | None = None
    ) -> list[Verdict]:
        """Raises Retry until a model is loaded."""
        return classify(self._copy(), events, self._thresholds, clues, self._rules, contents)

    def _copy(self) -> ModelCopy:
        if self.follower.copy is None:
            raise Retry("the model is not loaded yet")
        return self.follower.copy
