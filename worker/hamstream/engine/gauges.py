"""Shows the model that a job has in memory to Prometheus."""

from collections.abc import Callable

from hamstream.ops import metrics
from hamstream.ops.clock import sleep_until_next
from hamstream.store.model_copy import ModelCopy

_SHOW_SECONDS = 0.5


async def show_model(job: str, current: Callable[[], ModelCopy | None]) -> None:
    while True:
        copy = current()
        metrics.MODEL_VERSION.show(job, {(): copy.head.version} if copy else {})
        metrics.MODEL_TOKENS.show(job, {(): copy.head.tokens} if copy else {})
        info: metrics.Series = {(copy.definition.name, copy.model.settings.kind): 1} if copy else {}
        metrics.MODEL_INFO.show(job, info)
        labels = zip(copy.model.settings.classes, copy.model.labels, strict=True) if copy else ()
        metrics.MODEL_LABELS.show(job, {(name,): count for name, count in labels})
        await sleep_until_next(_SHOW_SECONDS)
