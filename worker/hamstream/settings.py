"""Typed settings: flags, then HAMSTREAM_* variables, then a TOML file, then defaults.

The key `kafka.brokers` is `brokers` under `[kafka]` in the file, and HAMSTREAM_KAFKA_BROKERS.
config/hamstream.toml explains each one.
"""

import contextlib
import difflib
import functools
import ipaddress
import os
import re
import ssl
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from hamstream.errors import BadUsage
from hamstream.model.settings import ModelSettings, Thresholds

Topic = Literal["events", "verdicts", "feedback", "labels", "models", "dead"]
TOPICS: tuple[Topic, ...] = ("events", "verdicts", "feedback", "labels", "models", "dead")
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}\Z")]
Names = tuple[Annotated[str, Meta(min_length=1)], ...]
MAX_CLUES = 100
_NAME_RULE = "a name of up to 200 ASCII letters and digits, with . _ or - after the first"

# Kubernetes sets these in every pod once a Service's name starts with "hamstream".
_SERVICE_LINK = re.compile(r"HAMSTREAM(_\w+)?_(SERVICE_(HOST|PORT\w*)|PORT_\d+_(TCP|UDP)\w*)")
_BROKER = re.compile(
    r"(\[[0-9a-f:.]+\]|[\w-]{1,63}(\.[\w-]{1,63})*\.?)(:(?P<port>\d{1,5}))?", re.A | re.I
)


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class _SecretSection(_Section, frozen=True):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class KafkaSettings(_SecretSection, frozen=True):
    brokers: str = "localhost:9092"
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password: str | None = None
    password_file: str | None = None
    session_seconds: Annotated[float, Meta(ge=1, le=300)] = 10
    timeout_seconds: Annotated[float, Meta(ge=1, le=600)] = 20

    def __post_init__(self) -> None:
        found = [_BROKER.fullmatch(broker) for broker in self.broker_list]
        if not all(it and 0 < int(it["port"] or 1) < 65536 for it in found):
            raise ValueError("brokers must be HOST:PORT, with commas between several")
        if (self.ca_file or self.cert_file or self.key_file) and not self.tls:
            raise ValueError("ca_file, cert_file and key_file need tls = true")
        login = (self.sasl_mechanism, self.username, self.password or self.password_file)
        if any(login) and not all(login):
            raise ValueError("sasl_mechanism, username and a password go together")

    @property
    def broker_list(self) -> list[str]:
        return [broker.strip() for broker in self.brokers.split(",")]


class RedisSettings(_SecretSection, frozen=True):
    url: str = "redis://localhost:6379"
    username: str | None = None
    password: str | None = None
    password_file: str | None = None
    sentinel_password: str | None = None
    sentinel_password_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    timeout_seconds: Annotated[float, Meta(ge=0.1, le=600)] = 5


class TopicSettings(_Section, frozen=True):
    events: Name | None = None
    verdicts: Name | None = None
    feedback: Name | None = None
    labels: Name | None = None
    models: Name | None = None
    dead: Name | None = None
    partitions: Annotated[int, Meta(ge=1, le=10_000)] = 4
    replicas: Annotated[int, Meta(ge=1, le=9)] | None = None


class MetricsSettings(_Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 9464
    stall_seconds: Annotated[float, Meta(gt=0)] = 120
    tenants: Names = ()


class DoorSettings(_Section, frozen=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    deadline_seconds: Annotated[float, Meta(gt=0, le=600)] = 5
    max_connections: Annotated[int, Meta(ge=1)] = 400

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.host)


class MilterSettings(DoorSettings, frozen=True):
    recipient_delimiter: Annotated[str, Meta(max_length=8)] = "+"
    judge_authenticated: bool = False
    reject_score: Annotated[float, Meta(ge=0)] | None = None


class HttpSettings(DoorSettings, frozen=True):
    request_seconds: Annotated[float, Meta(gt=0, le=600)] = 30
    token_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        if self.port and not self.is_loopback and not self.token_file:
            raise ValueError("a host that is not loopback needs a token_file")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")

    def token(self) -> bytes | None:
        if not self.token_file:
            return None
        token = (secret(None, self.token_file) or "").strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise BadUsage(f"{self.token_file} must hold one token, in ASCII and with no spaces")
        return token.encode()

    def tls_context(self) -> ssl.SSLContext | None:
        if not self.cert_file:
            return None
        return _with_certificate(ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), "http", self)


class AuthenticationSettings(_Section, frozen=True):
    servers: Names = ()

    def __post_init__(self) -> None:
        if any(re.search(r'[\s,;="()*]', name) for name in self.servers):
            raise ValueError("each of the servers must be one name, such as mx.example.org")


class IndexSettings(_Section, frozen=True):
    size: Annotated[int, Meta(ge=0)] = 5_000_000
    wait_seconds: Annotated[float, Meta(ge=0, le=3600)] = 10


class SelfLearningSettings(_Section, frozen=True):
    per_day: Annotated[int, Meta(ge=0)] = 20_000


class LogSettings(_Section, frozen=True):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "json", "text"] = "auto"


class Settings(_Section, frozen=True):
    namespace: Name = "mail"
    output_format: Literal["msgpack", "json"] = "msgpack"
    clues: Annotated[int, Meta(ge=0, le=MAX_CLUES)] = 0
    max_internal_errors: Annotated[int, Meta(ge=0)] = 20
    kafka: KafkaSettings = KafkaSettings()
    redis: RedisSettings = RedisSettings()
    topics: TopicSettings = TopicSettings()
    metrics: MetricsSettings = MetricsSettings()
    milter: MilterSettings = MilterSettings()
    http: HttpSettings = HttpSettings()
    index: IndexSettings = IndexSettings()
    self_learning: SelfLearningSettings = SelfLearningSettings()
    authentication: AuthenticationSettings = AuthenticationSettings()
    log: LogSettings = LogSettings()
    model: ModelSettings = ModelSettings()
    thresholds: Thresholds = Thresholds()

    def __post_init__(self) -> None:
        if len({self.topic(topic) for topic in TOPICS}) < len(TOPICS):
            raise ValueError("each of the topics needs a name of its own")

    def topic(self, topic: Topic) -> str:
        return getattr(self.topics, topic) or f"{self.namespace}.{topic}"

    def group(self, job: str) -> str:
        return f"{self.namespace}.{job}"


def secret(value: str | None, file: str | None) -> str | None:
    """Read at each connection, so that a rotated file takes effect."""
    try:
        return Path(file).read_text("utf-8-sig").rstrip("\r\n") if file else value
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise BadUsage(f"cannot read the password file {file}: {reason}") from None


def tls_context(section: KafkaSettings | RedisSettings) -> ssl.SSLContext:
    """A context that always verifies certificates and host names."""
    name = "kafka" if isinstance(section, KafkaSettings) else "redis"
    if section.key_file and not section.cert_file:
        raise BadUsage(f"{name}.key_file needs {name}.cert_file")
    with _loading(f"{name}.ca_file {section.ca_file}"):
        context = ssl.create_default_context(cafile=section.ca_file)
    return _with_certificate(context, name, section)


def _with_certificate(
    context: ssl.SSLContext, name: str, section: KafkaSettings | RedisSettings | HttpSettings
) -> ssl.SSLContext:
    if section.cert_file:
        with _loading(f"{name}.cert_file {section.cert_file} and its key"):
            # With no password at all, OpenSSL would ask the terminal for one.
            context.load_cert_chain(section.cert_file, section.key_file, password="")
    return context


@contextlib.contextmanager
def _loading(files: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        raise BadUsage(f"cannot load {files}: expected matching, unencrypted PEM") from None
    except OSError as error:
        raise BadUsage(f"cannot load {files}: {error.strerror}") from None


@functools.cache
def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def setting_types(section: type[Struct] = Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.default, Struct):
            yield from setting_types(field.type, f"{field.name}.")
        else:
            yield prefix + field.name, field.type


def variable_name(key: str) -> str:
    return "HAMSTREAM_" + key.replace(".", "_").upper()


def load_settings(
    file: Path | None = None,
    flags: Mapping[str, str] | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Settings:
    types = dict(setting_types())
    keys = {variable_name(key): key for key in types}
    if file is None and environment.get("HAMSTREAM_CONFIG"):
        file = Path(environment["HAMSTREAM_CONFIG"])

    given: dict[str, tuple[object, str]] = {}  # key: (value, where it was given)
    for key, value in _read_file(file) if file else ():
        given[_known(key, types, f" in {file}")] = value, f"{key} in {file}"
    for name, text in environment.items():
        if name.startswith("HAMSTREAM_") and name != "HAMSTREAM_CONFIG" and text:
            if _SERVICE_LINK.fullmatch(name) or (name.endswith("_PORT") and "://" in text):
                continue
            given[keys[_known(name, keys, "")]] = text, name
    for key, text in (flags or {}).items():
        given[_known(key, types, "")] = text, key

    tree: dict[str, Any] = {}
    for key, (value, where) in given.items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = _typed(value, types[key], where)
    return _validated(tree, Settings)


def changed_model(model: ModelSettings, changes: Mapping[str, object]) -> ModelSettings:
    types = dict(setting_types(ModelSettings))
    typed = {key: _typed(value, types[key], key) for key, value in changes.items()}
    return _validated(msgspec.structs.asdict(model) | typed, ModelSettings)


def changed_thresholds(thresholds: Thresholds, **changes: float | None) -> Thresholds:
    given = {key: value for key, value in changes.items() if value is not None}
    return _validated(msgspec.structs.asdict(thresholds) | given, Thresholds)


def _validated[S: Struct](tree: dict[str, Any], kind: type[S]) -> S:
    try:
        return msgspec.convert(tree, kind)
    except msgspec.ValidationError as error:
        raise BadUsage(f"bad settings: {error}".replace("`$.", "`")) from None


def _read_file(file: Path) -> Iterator[tuple[str, object]]:
    try:
        tree = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadUsage(f"cannot read the settings in {file}: {error}") from None
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            yield name, value


def _known(name: str, names: Mapping[str, object], where: str) -> str:
    if name not in names:
        name = re.sub(r"[^\w.-].*", "…", name, flags=re.S)  # a mistyped pair may hold a password
        close = difflib.get_close_matches(name, names, 1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise BadUsage(f"unknown setting {name}{where}{hint}")
    return name


def _typed(value: object, kind: Any, where: str) -> object:
    if isinstance(value, str) and get_origin(kind) is tuple:
        value = [item.strip() for item in value.split(",")] if value else []
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        literals = [it for it in (kind, *get_args(kind)) if get_origin(it) is Literal]
        choices = f" (one of {', '.join(get_args(literals[0]))})" if literals else ""
        fault = re.sub("`str` matching regex .*", _NAME_RULE, str(error))
        raise BadUsage(f"bad setting {where}: {fault}{choices}") from None
