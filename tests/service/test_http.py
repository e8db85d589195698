import base64
import json
import random
import socket
import ssl
import time

import msgpack
import pytest

from deploy.local import mailgen
from deploy.local.deployment import eventually
from deploy.local.processes import HOST, free_port
from hamstream.mail.answers import ANSWER_HEADER
from tests.support.doors import Milter, post
from tests.support.secure import Certificates

HAM, SPAM = mailgen.ham(random.Random(6)), mailgen.spam(random.Random(6))
FIELDS = {"tenant": "acme", "recipient": ["ann", "bob"], "meta": {"pad": "x" * 600}}


def raw_request(port, sent):
    """All that comes back until the server hangs up."""
    with socket.create_connection((HOST, port), timeout=30) as connection:
        connection.sendall(sent)
        return connection.makefile("rb").read()


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        (SPAM, {}),
        (msgpack.packb({"id": 7, "raw": SPAM, **FIELDS}), {"id": 7, **FIELDS}),
        ({"raw_base64": base64.b64encode(SPAM).decode(), **FIELDS}, FIELDS),
        ({"raw_base64": base64.b64encode(SPAM).decode(), "meta": 1}, {"damage": ["bad_meta"]}),
    ],
    ids=["bare", "msgpack", "json", "bad meta"],
)
def test_the_answer_is_the_mails_one_verdict_whatever_the_content_type(site, body, fields):
    status, answer = post(site.http, "/check", body, Content_Type="multipart/form-data")

    assert (status, answer["label"]) == (200, "spam")
    assert fields.items() <= answer.items()
    (verdict,) = site.verdicts([answer["id"]])
    assert verdict == answer | {"source": verdict["source"]}
    assert [it["id"] for it in site.values("verdicts")].count(answer["id"]) == 1
    assert [it["raw"] for it in site.values("events") if it["id"] == answer["id"]] == [SPAM]


def test_the_query_names_a_bare_mail_and_asks_for_clues(site):
    query = "id=q%201&tenant=acme&recipient=ann&recipient=b%C3%B6&clues=3"
    _, answer = post(site.http, f"/check?{query}", HAM)
    assert (answer["id"], answer["tenant"], answer["recipient"]) == ("q 1", "acme", ["ann", "bö"])
    assert len(answer["clues"]) == 4


def test_feedback_by_the_answers_id_teaches_and_replay_scores_the_mail(site):
    _, answer = post(site.http, "/check", mailgen.spam(random.Random(60)))
    label = {"label": "junk", "id": answer["id"], "reporter": "by-http"}

    assert post(site.http, "/feedback", label, site.token) == (202, {"accepted": True})

    eventually(lambda: any(it.get("reporter") == "by-http" for it in site.values("labels")))
    assert answer["id"] in [it["id"] for it in site.lines("replay")]


def test_the_scorer_repeats_an_answer_of_its_own_models_alone(site):
    _, answer = post(site.http, "/check?id=copied", SPAM)
    site.verdicts(["copied"])
    record = next(it for it in site.records("events") if b"copied" in it.value[:20])
    model, verdict = msgpack.unpackb(dict(record.headers)[ANSWER_HEADER])
    cases = {"ours": model, "guessed": "default"}
    for id, named in cases.items():
        value = msgpack.packb([named, verdict | {"id": id, "label": "ham"}])
        site.produce("events", [{"id": id, "raw": SPAM}], headers=[(ANSWER_HEADER, value)])
    site.produce("events", [{"id": "broken", "raw": SPAM}], headers=[(ANSWER_HEADER, b"\xc1")])

    labels = [it["label"] for it in site.verdicts([*cases, "broken"])]
    assert (answer["label"], labels) == ("spam", ["ham", "spam", "spam"])


@pytest.mark.parametrize(
    ("path", "body", "options", "status", "error"),
    [
        ("/check", b"", {}, 400, "undecodable"),
        ("/check", b"{broken", {}, 400, "undecodable"),
        ("/check", {"id": "a"}, {}, 400, "no_mail"),
        ("/check", {"raw": 5}, {}, 400, "bad_field"),
        ("/check?clues=101", HAM, {}, 400, "bad_field"),
        ("/check?clues=many", HAM, {}, 400, "bad_field"),
        ("/check?tennant=a", HAM, {}, 400, "bad_field"),
        (f"/check?id={'x' * 1025}", HAM, {}, 400, "bad_field"),
        ("/check", HAM, {"Content_Encoding": "gzip"}, 415, "compressed"),
        ("/check", b"", {"Content_Length": str(1 << 30)}, 413, "too_large"),
        ("/check", None, {"method": "GET"}, 405, "not_post"),
        ("/other", HAM, {}, 404, "not_found"),
        ("/feedback", {"label": "spam"}, {}, 400, "no_mail"),
        ("/feedback", {"label": "spma", "id": "a"}, {}, 400, "bad_label"),
        ("/feedback", HAM, {}, 400, "bad_label"),
        ("/feedback?label=spam", HAM, {}, 400, "bad_field"),
    ],
    ids=lambda it: str(it)[:20],
)
def test_a_bad_request_gets_a_clear_refusal(site, path, body, options, status, error):
    found, answer = post(site.http, path, body, site.token, **options)
    assert (found, answer["error"]) == (status, error)
    assert answer["detail"]


def test_a_chunked_body_is_read_up_to_the_limit(site):
    assert post(site.http, "/check", iter([SPAM[:50], SPAM[50:]]))[1]["label"] == "spam"
    assert post(site.http, "/check", iter([bytes(1 << 20)] * 81))[0] == 413


def test_on_loopback_only_feedback_and_browsers_need_the_token(site):
    label = {"label": "spam", "id": "a"}
    assert post(site.http, "/feedback", label)[0] == 401
    assert post(site.http, "/feedback", label, site.token[:-1])[0] == 401
    assert post(site.http, "/check", HAM, "wrông")[0] == 401
    assert post(site.http, "/check", HAM, Origin="https://example.net")[0] == 401
    assert site.token not in site.services[0].log


def test_with_no_token_file_feedback_is_off_and_time_and_connections_are_bounded(site):
    port = free_port()
    service = site.start("scorer", http_port=port, http_request_seconds=1, http_max_connections=2)
    assert post(port, "/feedback", {"label": "spam", "id": "a"}, site.token)[0] == 403

    slow_body = b"POST /check HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nFrom"
    assert raw_request(port, slow_body).startswith(b"HTTP/1.1 408 ")
    assert raw_request(port, b"POST /check HTTP/1.1\r\nHost") == b""

    def third_connection():
        """It gets nothing if one of the two was refused, while an earlier one was closing."""
        with socket.create_connection((HOST, port)), socket.create_connection((HOST, port)):
            time.sleep(0.3)
            return raw_request(port, b"")

    head, _, body = eventually(third_connection, 10).partition(b"\r\n\r\n")
    assert (head.split()[1], json.loads(body)["error"]) == (b"503", "busy")
    assert service.stop() == 0


def test_over_tls_and_a_host_name_every_request_needs_the_token_that_is_in_the_file(site, tmp_path):
    port, certificates = free_port(), Certificates(tmp_path / "certificates").write()
    (token := tmp_path / "token").write_text("first")
    # A spelling of loopback that the settings do not know stands in for a public address.
    options = {
        "http_host": "127.1",
        "http_token_file": token,
        "http_cert_file": certificates.server,
    }
    service = site.start("scorer", http_port=port, **options)
    tls = ssl.create_default_context(cafile=certificates.ca)

    assert post(port, "/check", HAM, tls=tls)[0] == 401
    assert post(port, "/check", HAM, "first", tls=tls)[0] == 200
    token.write_text("second\n")
    eventually(lambda: post(port, "/check", HAM, "first", tls=tls)[0] == 401)
    assert post(port, "/check", HAM, "second", tls=tls)[0] == 200
    assert service.stop() == 0


def test_a_door_that_cannot_be_safe_or_listen_stops_the_start(site, tmp_path):
    def error(status, *arguments, **settings):
        return site.run("run", *arguments, status=status, metrics_port=0, **settings).stderr

    (tmp_path / "empty").write_text("\n")
    port = free_port()
    assert "needs a token_file" in error(2, http_port=port, http_host="192.0.2.1")
    assert "must hold one token" in error(2, http_port=port, http_token_file=tmp_path / "empty")
    assert "http.cert_file" in error(2, http_port=port, http_cert_file=tmp_path / "empty")
    assert "milter.port" in error(1, "--processes", 2, milter_port=site.milter)


def test_several_processes_serve_both_doors_and_publish_all_before_they_stop(site):
    http, milter = free_port(), free_port()
    service = site.start("scorer", "--processes", "2", http_port=http, milter_port=milter)
    ids = [post(http, "/check", HAM)[1]["id"] for _ in range(30)]
    for _ in range(30):
        with Milter(milter) as connection:
            ids.append(connection.check(HAM).headers["X-Hamstream-Id"])

    assert service.stop() == 0

    assert service.log.count('"listening"') == 4
    assert len(site.verdicts(ids)) == 60
