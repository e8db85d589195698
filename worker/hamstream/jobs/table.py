"""The jobs, each with its topic and the least rights that it needs. This imports no kernel."""

from typing import Literal, NamedTuple

from hamstream.settings import TOPICS, Settings, Topic

Role = Literal["all", "scorer", "learner"]
Keys = Literal["catalog", "models", "refusals", "ids"]
_SCRIPTS = "evalsha script|load"


class Needs(NamedTuple):
    """Kafka's Read and Write each include Describe."""

    reads: tuple[Topic, ...] = ()
    writes: tuple[Topic, ...] = ()
    describes: tuple[Topic, ...] = ()
    joins: tuple[str, ...] = ()  # the consumer groups of these jobs
    watches: tuple[str, ...] = ()  # describes their groups
    redis_reads: dict[Keys, str] = {}  # noqa: RUF012 - the commands that it uses on those keys
    redis_writes: dict[Keys, str] = {}  # noqa: RUF012


MODEL_READS: dict[Keys, str] = {"catalog": "hget", "models": "get hgetall xread"}
MODEL_WRITES: dict[Keys, str] = {
    "catalog": "hget hset",
    "models": f"get hgetall hmget xrange xread hdel hset set unlink xadd {_SCRIPTS}",
}


class JobSpec(NamedTuple):
    name: str  # its class is in the file of this name
    role: Role
    reads: Topic
    other_needs: Needs

    @property
    def needs(self) -> Needs:
        reads = self.reads, "models", *self.other_needs.reads
        return self.other_needs._replace(reads=reads, joins=(self.name,))


_SCORER = Needs(writes=("verdicts", "dead"), redis_reads=MODEL_READS)
_INDEXER = Needs(redis_writes={"ids": f"hget hgetall hmget append hset unlink {_SCRIPTS}"})
_LEARNER = Needs(writes=("labels", "models"), redis_writes=MODEL_WRITES)
_INTAKE = Needs(
    reads=("events",),
    writes=("labels", "dead"),
    watches=("scorer",),
    redis_reads={"ids": "get hgetall"},
    redis_writes={"refusals": "xadd"},
)
JOBS = (
    JobSpec("scorer", role="scorer", reads="events", other_needs=_SCORER),
    JobSpec("indexer", role="learner", reads="verdicts", other_needs=_INDEXER),
    JobSpec("intake", role="learner", reads="feedback", other_needs=_INTAKE),
    JobSpec("learner", role="learner", reads="labels", other_needs=_LEARNER),
)


def running_jobs(settings: Settings, role: Role = "all") -> list[JobSpec]:
    jobs = [job for job in JOBS if role in (job.role, "all")]
    return [job for job in jobs if job.name != "indexer" or settings.index.size]


def has_doors(settings: Settings, role: Role) -> bool:
    return role != "learner" and bool(settings.milter.port or settings.http.port)


def needs_of_role(role: Role, settings: Settings | None = None) -> list[Needs]:
    """With `settings`, also what their doors need."""
    needs = [job.needs for job in JOBS if role in (job.role, "all")]
    if settings and has_doors(settings, role):
        takes_feedback = settings.http.port and settings.http.token_file
        needs.append(Needs(writes=("events", "feedback") if takes_feedback else ("events",)))
    return needs


def topics_of_role(role: Role, settings: Settings | None = None) -> list[Topic]:
    used = {topic for it in needs_of_role(role, settings) for topic in (*it.reads, *it.writes)}
    return [topic for topic in TOPICS if topic in used]
