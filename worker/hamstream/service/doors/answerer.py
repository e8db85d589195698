"""What the doors share: it scores their mail in batches, and has each answer published."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from hamstream.engine.live import LiveModel
from hamstream.engine.scoring import Contents
from hamstream.errors import Retry
from hamstream.files.batches import in_batches
from hamstream.mail.events import Event
from hamstream.mail.records import Verdict
from hamstream.ops.logs import log, stack_of
from hamstream.service.doors.outbox import Outbox

MAX_HELD_BYTES = 256 << 20  # of mail that is being received or waits for its answer
ASSURED_BYTES = 512 << 10  # of each mail's part, so that large mail cannot keep out the rest
_GATHER_SECONDS = 0.003
_HARSHNESS = {"ham": 0, "unsure": 1}
Cause = Literal["not_ready", "too_late", "busy", "internal_error"]
CAUSES: dict[Cause, str] = {
    "not_ready": "the model is not loaded yet",
    "too_late": "the deadline passed before the mail was scored",
    "busy": "too much mail is being received at once",
    "internal_error": "this mail shows a bug in hamstream",
}


class NoAnswer(Exception):
    def __init__(self, cause: Cause) -> None:
        super().__init__(CAUSES[cause])
        self.cause = cause


class Answer(NamedTuple):
    event: Event
    verdict: Verdict
    model_id: str


class _Question(NamedTuple):
    event: Event
    deadline: float
    answer: asyncio.Future[Answer]


class Answerer:
    def __init__(self, model: LiveModel, outbox: Outbox) -> None:
        self.held_bytes = 0  # of all the Held
        self._model, self._outbox = model, outbox
        self._questions: dict[int, list[_Question]] = defaultdict(list)  # by the number of clues
        self._was_several = False  # the last batch

    async def answer(self, copies: Sequence[Event], clues: int, seconds: float) -> Answer:
        """Judge a mail, given as an event for each of its tenants. Raises NoAnswer.

        The answer is the mildest verdict: the first that is ham, or else unsure, or else the first.
        Tenants that the deadline leaves no time for have no say.
        """
        deadline = time.monotonic() + seconds
        answer = await self._ask(copies[0], clues, deadline)
        if len(copies) > 1 and answer.verdict.label != "ham":
            answer = await self._mildest(answer, copies[1:], clues, deadline)
        if self._outbox.is_full:
            await self._outbox.wait_for_room(deadline)
        return answer

    async def _mildest(
        self, answer: Answer, others: Sequence[Event], clues: int, deadline: float
    ) -> Answer:
        """Clues are costly, so only a copy that replaces the answer gets them."""
        model = self._model
        try:
            contents = Contents.of([answer.event])
            for batch in in_batches(others, lambda _: len(contents.mails.data)):
                await asyncio.sleep(0)  # for other mail
                if answer.verdict.label == "ham" or time.monotonic() > deadline:
                    break
                verdicts = model.classify(batch, 0, contents.repeated(len(batch)))
                harshness = list(map(_harshness, verdicts))
                if (least := min(harshness)) < _harshness(answer.verdict):
                    event = batch[harshness.index(least)]
                    answer = Answer(event, model.classify([event], clues)[0], model.id)
        except Retry:  # the model is being loaded again
            pass
        except Exception as error:
            log_bug(error)
        return answer

    def publish(self, answer: Answer) -> None:
        """Call this once the answer is given."""
        self._outbox.add(*answer)

    def _ask(self, event: Event, clues: int, deadline: float) -> asyncio.Future[Answer]:
        """A batch costs little more than one mail. So while mails overlap, one waits for more.

        Else it waits one whole turn of the loop. uvloop accepts one connection a turn, so mails
        that queue on new connections would otherwise never be seen to overlap.
        """
        loop = asyncio.get_running_loop()
        if not self._questions:
            loop.call_later(_GATHER_SECONDS * self._was_several, loop.call_soon, self._answer_all)
        self._questions[clues].append(question := _Question(event, deadline, loop.create_future()))
        return question.answer

    def _answer_all(self) -> None:
        by_clues, self._questions = self._questions, defaultdict(list)
        self._was_several = sum(map(len, by_clues.values())) > 1
        for clues, questions in by_clues.items():
            for batch in in_batches(questions, lambda it: len(it.event.raw)):
                self._answer([it for it in batch if not it.answer.cancelled()], clues)

    def _answer(self, questions: list[_Question], clues: int) -> None:
        now = time.monotonic()
        _fail([it for it in questions if it.deadline < now], "too_late")
        if not (questions := [it for it in questions if it.deadline >= now]):
            return
        try:
            verdicts = self._model.classify([it.event for it in questions], clues)
        except Retry:
            _fail(questions, "not_ready")
        except Exception as error:
            if len(questions) > 1:
                for question in questions:
                    self._answer([question], clues)
            else:
                log_bug(error)
                _fail(questions, "internal_error")
        else:
            model_id = self._model.id
            for question, verdict in zip(questions, verdicts, strict=True):
                question.answer.set_result(Answer(question.event, verdict, model_id))


class Held:
    """Counts one mail's bytes against MAX_HELD_BYTES, until it is released."""

    def __init__(self, answerer: Answerer) -> None:
        self.size = 0
        self._answerer = answerer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()

    def add(self, size: int, part_bytes: int) -> bool:
        """Whether there is room for so much more of a part that has `part_bytes` so far."""
        if part_bytes >= ASSURED_BYTES and self._answerer.held_bytes + size > MAX_HELD_BYTES:
            return False
        self._answerer.held_bytes += size
        self.size += size
        return True

    def release(self) -> None:
        self._answerer.held_bytes -= self.size
        self.size = 0


def log_bug(error: Exception) -> None:
    log.error("a mail shows a bug", reason=type(error).__name__, where=stack_of(error))


def _harshness(verdict: Verdict) -> int:
    return _HARSHNESS.get(verdict.label, len(_HARSHNESS))


def _fail(questions: list[_Question], cause: Cause) -> None:
    for question in questions:
        question.answer.set_exception(NoAnswer(cause))
