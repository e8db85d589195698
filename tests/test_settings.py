import re
import tomllib

import msgspec
import pytest

from deploy.local.deployment import ROOT
from hamstream.errors import BadUsage
from hamstream.settings import (
    KafkaSettings,
    RedisSettings,
    Settings,
    load_settings,
    secret,
    setting_types,
    tls_context,
)
from tests.support.secure import Certificates

EXAMPLE = ROOT / "config/hamstream.toml"


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / "settings.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def load(file=None, flags=None, **variables):
    return load_settings(file, flags, {f"HAMSTREAM_{k}": str(v) for k, v in variables.items()})


def flat(tree):
    pairs = {key: value for key, value in tree.items() if not isinstance(value, dict)}
    for section in tree.keys() - pairs.keys():
        pairs |= {f"{section}.{key}": value for key, value in tree[section].items()}
    return pairs


def test_flags_beat_variables_which_beat_the_file_which_beats_defaults(file):
    path = file('namespace = "file"\nclues = 1\n[metrics]\nport = 1\nhost = "::1"')
    settings = load(path, {"namespace": "flag"}, NAMESPACE="variable", METRICS_PORT=2)
    assert (settings.namespace, settings.metrics.port) == ("flag", 2)
    assert (settings.clues, settings.metrics.host) == (1, "::1")
    assert settings.output_format == "msgpack"


def test_a_variable_may_name_the_file_and_a_flag_overrides_it(file, tmp_path):
    assert load(CONFIG=file("clues = 3")).clues == 3
    assert load(file("clues = 4"), CONFIG=tmp_path / "missing").clues == 4


def test_text_becomes_numbers_switches_and_lists():
    settings = load(KAFKA_TLS="true", THRESHOLDS_HAM="0.25", MODEL_CLASSES="ham, spam,phishing")
    assert (settings.kafka.tls, settings.thresholds.ham) == (True, 0.25)
    assert settings.model.classes == ("ham", "spam", "phishing")


@pytest.mark.parametrize("password", ["007", "null", "true", " a,b "])
def test_a_password_stays_text(password):
    assert load(REDIS_PASSWORD=password).redis.password == password


def test_an_empty_variable_is_unset(file):
    assert load(file("clues = 3"), CLUES="").clues == 3


def test_the_namespace_names_topics_and_groups_unless_a_topic_is_named_alone():
    settings = load(NAMESPACE="eu", TOPICS_EVENTS="inbound")
    assert (settings.topic("events"), settings.topic("dead")) == ("inbound", "eu.dead")
    assert settings.group("scorer") == "eu.scorer"


def test_an_unknown_key_is_named_with_the_nearest_known_one(file):
    with pytest.raises(BadUsage, match=r"kafka\.broker in .*toml; did you mean kafka\.brokers\?"):
        load(file('[kafka]\nbroker = "k:1"'))
    with pytest.raises(BadUsage, match="HAMSTREAM_REDIS_URI; did you mean HAMSTREAM_REDIS_URL"):
        load(REDIS_URI="redis://r")
    with pytest.raises(BadUsage, match="unknown setting colour"):
        load(flags={"colour": "red"})


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("metrics.port", "high", r"metrics\.port"),
        ("metrics.port", "65536", r"metrics\.port.*65535"),
        ("output_format", "xml", "one of msgpack, json"),
        ("namespace", "a b", "namespace: Expected a name of up to 200 ASCII letters"),
        ("kafka.tls", "perhaps", r"kafka\.tls"),
        ("kafka.timeout_seconds", "nan", r"kafka\.timeout_seconds"),
        ("kafka.sasl_mechanism", "GSSAPI", "one of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"),
        ("kafka.brokers", "kafka:port", "HOST:PORT"),
        ("kafka.brokers", "kafka:99999", "HOST:PORT"),
        ("kafka.brokers", "a..b:9092", "HOST:PORT"),
        ("kafka.brokers", "a:1,", "HOST:PORT"),
        ("kafka.brokers", "SSL://kafka:9092", "HOST:PORT"),
        ("kafka.ca_file", "ca.pem", "tls = true"),
        ("kafka.username", "alone", "go together"),
        ("topics.dead", "mail.events", "a name of its own"),
        ("thresholds.ham", "1", "cannot be above"),
        ("model.classes", "spam,ham", "must be ham"),
    ],
)
def test_a_bad_value_is_refused_in_one_line(key, value, said):
    with pytest.raises(BadUsage, match=said) as failure:
        load(flags={key: value})
    assert "\n" not in str(failure.value)


def test_brokers_may_be_names_or_addresses():
    brokers = load(KAFKA_BROKERS="kafka_1, k-2.example.org.:9093,[::1]:9092").kafka.broker_list
    assert brokers == ["kafka_1", "k-2.example.org.:9093", "[::1]:9092"]


def test_a_file_from_windows_is_read(file):
    path = file(b'\xef\xbb\xbfnamespace = "eu"\r\n[metrics]\r\nport = 1\r\n')
    assert (load(path).namespace, load(path).metrics.port) == ("eu", 1)


@pytest.mark.parametrize(
    ("content", "said"), [(b"clues = 1\nport 2", "line 2"), ("a = 1".encode("utf-16"), "utf-8")]
)
def test_a_file_that_cannot_be_read_is_named(file, content, said):
    with pytest.raises(BadUsage, match=rf"settings\.toml: .*{said}"):
        load(file(content))


def test_the_variables_of_kubernetes_services_are_ignored():
    links = {}
    for service in ("", "METRICS_", "REDIS_"):
        links |= {
            f"{service}SERVICE_HOST": "192.0.2.1",
            f"{service}SERVICE_PORT": 80,
            f"{service}SERVICE_PORT_HTTP_METRICS": 80,
            f"{service}PORT": "tcp://192.0.2.1:80",
            f"{service}PORT_80_TCP": "tcp://192.0.2.1:80",
            f"{service}PORT_80_TCP_PORT": 80,
            f"{service}PORT_80_TCP_ADDR": "192.0.2.1",
        }
    assert load(**links) == Settings()


def test_no_secret_is_in_a_repr_or_an_error(file):
    login = {"KAFKA_SASL_MECHANISM": "PLAIN", "KAFKA_USERNAME": "u", "KAFKA_PASSWORD": "hunter2"}
    settings = load(REDIS_URL="redis://:hunter2@r", REDIS_SENTINEL_PASSWORD="hunter2", **login)
    assert "hunter2" not in f"{settings!r} {settings.kafka} {settings.redis}"
    for mistake in (
        lambda: load(KAFKA_BROKERS="u:hunter2@kafka:9092"),
        lambda: load(REDIS_PASSWROD="hunter2"),
        lambda: load(flags={"redis.password:hunter2": "="}),
        lambda: load(file("[redis]\npassword = hunter2")),
        lambda: load(file('[redis]\npassword = ["hunter2"]')),
    ):
        with pytest.raises(BadUsage) as failure:
            mistake()
        assert "hunter2" not in str(failure.value)


def test_a_password_file_wins_and_loses_only_its_line_end(file, tmp_path):
    assert secret("other", str(file(b"\xef\xbb\xbf pass word \r\n"))) == " pass word "
    with pytest.raises(BadUsage, match=r"password file .*missing: No such file"):
        secret(None, str(tmp_path / "missing"))


def test_a_bad_certificate_file_is_named(file, tmp_path):
    files, junk = Certificates(tmp_path).write(), str(file("not a certificate"))
    for section, said in (
        (KafkaSettings(tls=True, ca_file=junk), r"kafka\.ca_file .*PEM"),
        (RedisSettings(cert_file=f"{junk}.missing"), r"redis\.cert_file .*No such file"),
        (RedisSettings(cert_file=str(files.client), key_file=str(files.server)), "matching"),
        (RedisSettings(key_file=str(files.client)), r"needs redis\.cert_file"),
    ):
        with pytest.raises(BadUsage, match=said):
            tls_context(section)


def test_the_example_has_every_setting_at_its_default(file):
    defaults = flat(msgspec.json.decode(msgspec.json.encode(Settings())))
    shown = flat(tomllib.loads(EXAMPLE.read_text()))
    uncommented = file(re.sub(r"(?m)^# (?=\w+ = )", "", EXAMPLE.read_text()))
    mentioned = flat(tomllib.loads(uncommented.read_text()))
    edits = [f"remove {key}" for key in mentioned.keys() - dict(setting_types()).keys()]
    for key, default in defaults.items():
        section, _, name = key.rpartition(".")
        place = f"under [{section}]" if section else "at the top"
        if default is None and (key in shown or key not in mentioned):
            edits.append(f"{place}, write the comment: # {name} = AN EXAMPLE")
        elif default is not None and shown.get(key) != default:
            edits.append(f"{place}, write: {name} = {msgspec.json.encode(default).decode()}")
    assert not edits, "update config/hamstream.toml:\n" + "\n".join(edits)
    assert load(EXAMPLE) == Settings()
    assert load(uncommented, KAFKA_TLS="true").topics.replicas == 3
