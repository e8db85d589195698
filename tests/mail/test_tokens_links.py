import re
from importlib import metadata, resources

import pytest

from hamstream.errors import Stop
from hamstream.mail.parsed import HEADER, HTML, TEXT
from hamstream.mail.tokens import sites
from tests.support.tokens import mail, names, values

SAFE_LINKS = "https://nam02.safelinks.protection.outlook.com/?url={}&data=05%7C01&reserved=0"


def anchor(url):
    return names(mail((HTML, f'<a href="{url}">here</a>')))


def leads_to_sender(sender, host):
    tokens = names(mail((HEADER, f"from:Ann <ann@{sender}>"), (TEXT, f"http://{host}/")))
    (trait,) = (it for it in values("trait:", tokens) if it.endswith("to-sender"))
    return trait == "links-to-sender"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (TEXT, "see HTTP://WWW.Example.net./Buy/now/1."),
        (TEXT, "see (www.example.net/buy/now)"),
        (HTML, "<a href='x://www.example.net:81/buy?now'>!"),
        (HTML, "see www.exa<!-- -->mple.<b>net</b>/buy/now&nbsp;today"),
        (HTML, "<img src=http://www&#46;example.net/buy/now>"),
    ],
)
def test_a_link_gives_its_domains_and_the_start_of_its_path(kind, text):
    tokens = names(mail((kind, text)))
    assert values("url:", tokens) == ["www.example.net", "example.net", "net"]
    assert values("path:", tokens) == ["buy", "now"]


@pytest.mark.parametrize(
    "url",
    [
        "&#104;ttps&colon;&sol;&#x2f;shop&period;example&#46net/buy",
        " ht\ntps://shop.exa\tmple.net/buy",
        "shop.example.net/buy",
        "//shop.example.net/buy",
        "https:shop.example.net/buy",
        "https:\\\\/shop.example.net/buy",
        SAFE_LINKS.format("https%3A%2F%2Fshop.example.net%2Fbuy"),
        "https://urldefense.proofpoint.com/v1/url?u=https://shop.example.net/buy&amp;k=a",
        "https://urldefense.proofpoint.com/v2/url?u=https-3A__shop.example.net_buy&amp;d=a",
        "https://urldefense.com/v3/__https://shop.example.net/buy__;!!a$",
        "https://urldefense.us/v3/__https:/shop.example.net/buy__;!!a$",
        SAFE_LINKS.format(
            "https%3A%2F%2Furldefense.com%2Fv3%2F__http%3A%2F%2Fshop.example.net%2Fbuy__%3B"
        ),
    ],
)
def test_a_link_has_the_same_tokens_however_it_is_written_or_wrapped(url):
    assert anchor(url) == anchor("https://shop.example.net/buy")


def test_a_wrapper_is_undone_in_plain_text_and_only_at_its_own_host():
    wrapped = SAFE_LINKS.format("http%3A%2F%2Fexample.net")
    assert values("url:", names(mail((TEXT, wrapped)))) == ["example.net", "net"]
    assert "url:example.net" not in anchor(wrapped.replace(".com", ".com.example.org"))


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        *(
            ("BÜCHER.example", "xn--bcher-kva.example"),
            ("bu\u0308cher.example", "xn--bcher-kva.example"),
        ),
        *(
            ("b%C3%BCcher.example", "xn--bcher-kva.example"),
            ("straße.example", "xn--strae-oqa.example"),
        ),
        *(("пример.рф", "xn--e1afmkfd.xn--p1ai"), ("例え。test", "xn--r8jz45g.test")),
        *(("ｓｈ\u00adop.example", "shop.example"), ("%73hop.example", "shop.example")),
    ],
)
def test_a_host_is_spelled_as_a_browser_looks_it_up(host, expected):
    for tokens in anchor(f"http://{host}/"), names(mail((TEXT, f"see http://{host}/ now"))):
        assert values("url:", tokens) == [expected, expected.partition(".")[2]]


@pytest.mark.parametrize(
    "text",
    [
        "http://example.net欢迎",
        "«http://example.net»",
        "example.net/",
        "请看example.net/",
        "«example.net/»",
    ],
)
def test_a_host_in_prose_ends_where_the_prose_goes_on(text):
    assert values("url:", names(mail((TEXT, text)))) == ["example.net", "net"]


def test_what_is_no_link_gives_no_host():
    for url in "index.html", "/a.com", "#a.com", "mailto:a@example.net", "a.to@example.net", "net":
        assert values("url:", anchor(url)) == []
    assert (
        values("url:", names(mail((TEXT, "and/or setup.py awww.no a.b/c ann@www.a.com www."))))
        == []
    )


def test_a_huge_host_keeps_its_end():
    assert "url:example.net" in anchor(f"http://{'a' * 9000}@{'ü.' * 9000}example.net/")


@pytest.mark.parametrize(
    "crowd",
    [
        "<!-- {} -->",
        "<div hidden><a href={}>a</a></div>",
        "<font color=white>{} </font>",
        "<a href={}> </a>",
        "<img src={} width=1>",
    ],
)
def test_links_that_a_reader_cannot_follow_have_a_prefix_and_little_room(crowd):
    decoys = "".join(crowd.format(f"http://w{n}.example.org/a/b") for n in range(100))
    html = decoys + "<a href=http://shop.example.net><img src=cid:1></a>"
    tokens = names(mail((HEADER, "from:ann@example.org"), (HTML, html)))
    assert values("url:", tokens) == ["shop.example.net", "example.net", "net"]
    hosts = [it for it in values("hidden-url:", tokens) if it.count(".") == 2]
    assert hosts == [f"w{n}.example.org" for n in range(4)]
    assert "trait:no-link-to-sender" in tokens


def test_images_come_after_the_links_that_a_reader_can_follow():
    images = "".join(f"<img src=http://w{n}.example.org/a/b>" for n in range(100))
    hosts = values("url:", names(mail((HTML, images + "www.example.net"))))
    assert hosts[:4] == ["www.example.net", "example.net", "net", "w0.example.org"]
    assert len(hosts) < 10


def test_a_name_before_the_host_of_a_link_is_not_taken_for_it():
    sender = (HEADER, 'from:"help@example.net" <help@mail.example.org>')
    tokens = names(mail(sender, (TEXT, "http://example.org@example.net/")))
    assert values("url:", tokens) == ["example.net", "net"]
    assert values("trait:", tokens) == ["user-in-url", "no-link-to-sender"]


def test_sites_are_compared_by_the_public_suffix_list():
    assert leads_to_sender("mail.bank.co.uk", "WWW.bank.co.uk")
    assert leads_to_sender("bücher.example", "www.xn--bcher-kva.example")
    assert not leads_to_sender("bank.co.uk", "evil.co.uk")
    assert not leads_to_sender("ann.github.io", "bob.github.io")
    assert not leads_to_sender("bank.example", "bank.example.evil.example")


def test_sites_agree_with_the_lists_own_test_cases():
    text = (resources.files("publicsuffixlist") / "test_psl.txt").read_text("utf-8")
    cases = re.findall(r"^checkPublicSuffix\('(.+)', '(.+)'\)", text, re.MULTILINE)
    assert len(cases) > 40
    for host, site in cases:
        assert leads_to_sender(site, host), host
        assert not leads_to_sender(f"other-{site}", host), host


def test_another_edition_of_the_list_is_refused(monkeypatch):
    pin = f"publicsuffixlist=={metadata.version('publicsuffixlist')}"
    monkeypatch.setattr(sites, "_DIGEST", "0")
    with pytest.raises(Stop, match=pin):
        sites._rules()
