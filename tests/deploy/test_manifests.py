"""What can be checked of the image, the compose file, the manifests and the unit without them."""

import re
from pathlib import Path

import pytest
import yaml

from deploy.local.deployment import ROOT
from hamstream.cli.run import run
from hamstream.settings import load_settings

DEPLOY = ROOT / "deploy"
KUBERNETES = DEPLOY / "kubernetes"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yml").read_text())["services"]
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def variables_in(text):
    return dict(re.findall(r"(HAMSTREAM_\w+)=(\S+)", text))


def first_document(name):
    return next(yaml.safe_load_all((KUBERNETES / name).read_text()))


@pytest.mark.parametrize("role", ["scorer", "learner"])
def test_a_pods_settings_load_and_match_its_port_and_mounts(role):
    pod = first_document(f"{role}.yml")["spec"]["template"]["spec"]
    [container] = pod["containers"]
    mounts = {it["name"]: it["mountPath"] for it in container["volumeMounts"]}
    [secret] = [it["secret"] for it in pod["volumes"] if it["name"] == "secrets"]
    variables = variables_in(DOCKERFILE) | {it["name"]: it["value"] for it in container["env"]}
    file = KUBERNETES / Path(variables["HAMSTREAM_CONFIG"]).relative_to(mounts["settings"])

    settings = load_settings(file, environment=variables)

    assert run.make_context("run", container["args"][1:]).params["role"] == role
    assert settings.metrics.host == "0.0.0.0"
    assert settings.metrics.port == container["ports"][0]["containerPort"]
    assert {settings.kafka.password_file, settings.redis.password_file} == {
        f"{mounts['secrets']}/{item['path']}" for item in secret["items"]
    }
    assert first_document("autoscale.yml")["spec"]["maxReplicaCount"] <= settings.topics.partitions


def test_the_compose_services_find_each_other():
    variables = variables_in(DOCKERFILE) | COMPOSE["hamstream"]["environment"]
    [scrape] = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]

    settings = load_settings(environment=variables)

    advertised = COMPOSE["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"INSIDE://{settings.kafka.brokers}" in advertised
    assert scrape["static_configs"] == [{"targets": [f"hamstream:{settings.metrics.port}"]}]


def test_compose_publishes_ports_on_loopback_alone():
    ports = [port for service in COMPOSE.values() for port in service["ports"]]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_the_units_variables_are_settings():
    variables = variables_in((DEPLOY / "systemd/hamstream.service").read_text())
    variables["HAMSTREAM_KAFKA_USERNAME"] = "hamstream"

    settings = load_settings(KUBERNETES / "hamstream.toml", environment=variables)

    assert settings.kafka.password_file == "%d/kafka-password"
    assert settings.redis.password_file == "%d/redis-password"


@pytest.mark.parametrize("role", ["scorer", "learner"])
def test_a_pod_has_a_bounded_temporary_folder_on_disk(role):
    pod = first_document(f"{role}.yml")["spec"]["template"]["spec"]
    mounts = {it["mountPath"]: it["name"] for it in pod["containers"][0]["volumeMounts"]}
    [volume] = [it for it in pod["volumes"] if it["name"] == mounts["/tmp"]]
    assert volume["emptyDir"].keys() == {"sizeLimit"}


def test_the_compose_service_has_a_bounded_temporary_folder():
    [mount] = COMPOSE["hamstream"]["tmpfs"]
    assert re.match(r"/tmp:.*size=\d", mount)
