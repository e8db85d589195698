import contextlib
import json
import os
import random
from unittest import mock

import pytest

from deploy.local import mailgen
from deploy.local.deployment import variables
from hamstream.cli.group import cli
from hamstream.errors import Stop
from tests.support.secure import PASSWORD, Certificates


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Certificates for Redis."""
    return Certificates(tmp_path_factory.mktemp("certificates")).write()


@pytest.fixture
def invoke(capfd):
    """Runs a command in this process, which is cheaper. Returns its JSON, or raises its error."""

    def run(deployment, *arguments, check=True, **settings):
        capfd.readouterr()
        with (
            mock.patch.dict(os.environ, deployment.variables | variables(settings)),
            contextlib.nullcontext() if check else contextlib.suppress(Stop),
        ):
            cli.main([*map(str, arguments), "--json"], standalone_mode=False)
        output = capfd.readouterr()
        assert PASSWORD not in output.out + output.err
        return list(map(json.loads, output.out.splitlines()))

    return run


@pytest.fixture
def learns_and_scores(invoke, tmp_path):
    """Checks that a running service scores, learns from feedback by id, and scores otherwise."""

    def check(deployment, label):
        mail = tmp_path / f"{label}.eml"
        mail.write_bytes(mailgen.campaign(random.Random(label)))
        invoke(deployment, "send", "--id", label, mail)
        (before,) = deployment.verdicts([label])
        (heard,) = invoke(deployment, "feedback", label, "--id", label, "--wait")
        assert heard["outcome"] == "learned"
        deployment.wait_for_scorer(before["model_version"] + 1)
        invoke(deployment, "send", "--id", f"{label} again", mail)
        (after,) = deployment.verdicts([f"{label} again"])
        assert after["score"] != before["score"]
        assert (after["score"] > before["score"]) == (label == "spam")

    return check
