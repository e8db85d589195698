import random

from deploy.local import mailgen
from deploy.local.deployment import eventually
from tests.support.doors import Milter
from tests.support.reporting import report


def test_a_rescue_of_mail_that_the_milter_marked_is_joined_to_its_verdict(site):
    raw, service = mailgen.spam(random.Random(8)), site.services[0]
    with Milter(site.milter) as milter:
        marks = milter.check(raw).headers
    eventually(lambda: service.metric("records_total", job_name="indexer"))
    copy = "".join(f"{name}: {value}\n" for name, value in marks.items()).encode() + raw
    report(site, "ham", "ann@example.org", raw=copy.replace(b"\r\n", b"\n"), tenant="example.org")

    (found,) = site.lines("explain", marks["X-Hamstream-Id"])
    assert f"{found['given']['verdict']['score']:+.1f}" == marks["X-Hamstream-Score"]
    assert [it["reporter"] for it in found["reports"]] == ["ann@example.org"]
    assert site.lines("quality", "--no-search")[0]["ham_rescued"] == 1
    eventually(lambda: service.metric("reports_total", label="ham", verdict="spam") == 1)
