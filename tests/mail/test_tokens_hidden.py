import pytest

from hamstream.mail.parsed import HTML, TEXT
from tests.support.tokens import mail, names, raw_names, values, words


def read(html):
    """The shown words and the hidden ones."""
    tokens = names(mail((HTML, html)))
    return [it for it in tokens if ":" not in it], values("hidden:", tokens)


@pytest.mark.parametrize(
    "style",
    [
        *("display :none", "Display\n:\tNone ! important;", "display:block;display:none"),
        *("display:none!important;display:block", "display:none;display:nonsense"),
        *(
            "display:/**/none",
            r"displ\61 y:n\one",
            "&#100;isplay&colon;none",
            "visibility:collapse",
        ),
        *("font-family:'a;b',&quot;c&quot;;opacity:  0.0", "opacity:.01", "opacity:2%"),
        *("font-size:0", "font-size:1px", "font-size:2pt", "font-size:.1em", "font-size:5%"),
        *("font:0/0 a", "font:italic 700 1px/2 serif", "color:white", "color:#FFF", "color:snow"),
        *("color:#fefefe", "color:rgb(255, 255, 255)", "color:rgb(100% 100% 100%)"),
        *("color:transparent", "color:rgba(0,0,0,0)", "color:#0000", "color:hsl(0,0%,100%)"),
        *("color:white;color:nonsense", "background:black", "background-color:currentcolor"),
        *("color:red;background:#f00 none repeat", "max-height:0;overflow:hidden"),
        *("position:absolute;left:-9999px", "text-indent:-100em"),
    ],
)
def test_a_style_that_hides_does_so_however_it_is_written(style):
    html = f'<div style="{style}">agenda<br><p><b>min</b>utes</p></div>pills'
    assert read(html) == (["pills"], ["agenda", "minutes"])


@pytest.mark.parametrize(
    "attributes",
    [
        *('style="fill-opacity:0"', 'style="backface-visibility:hidden"', "style=opacity:01"),
        *('style="mso-display:none"', 'style="display:nonex"', 'style="display:none x"'),
        *('style="/*display:none*/"', 'style="/*;display:none;*/"', 'style="font-size:0x"'),
        *('style="display:none;display:block"', 'style="display:block!important;display:none"'),
        *('style="display:none!x"', 'style="display:none;all:unset"', 'style="opacity:0px"'),
        *('style="font-size:0;font:9px serif"', r'style="display:none;displa\79:block"'),
        *("style=\"a:';display:none;'\"", 'style="a:url(;display:none;)"'),
        *('data-style="display:none"', "title='a style=display:none hidden'", "aria-hidden=true"),
        *('style="" style="display:none"', 'style="display:none;&#100;isplay:block"'),
        *('hidden style="display:block"', 'style="color:#ccc"', 'style="color:yellow"'),
        *('style="color:#fff;background:#036"', 'style="color:#fff;background:url(a.png)"'),
        *('style="color:#fff;background-image:linear-gradient(red,blue)"', "color=white"),
        *('style="color:#fff;color:var(--ink)"', 'style="height:0"', 'style="left:-9999px"'),
        *('style="font-size:1em"', 'style="font:700 12px/0 a"', 'style="overflow:hidden"'),
    ],
)
def test_a_style_that_only_seems_to_hide_leaves_its_text(attributes):
    tokens = names(mail((HTML, f"<div {attributes}>pills</div>")))
    assert "pills" in tokens
    assert "trait:hidden-text" not in tokens


PAGE = '<div class="a"><p class="q r" id=s>agenda</p></div><b>pills</b>'


@pytest.mark.parametrize("order", ["<style>{0}</style>{1}", "{1}<STYLE><!--\n{0}\n--></style>"])
@pytest.mark.parametrize(
    "sheet",
    [
        *(".q{display:none}", "#s{font-size:0}", "p{color:#fff}", "h1 , .x,.r {opacity:0}"),
        *("p.q{display:none}", ".q.r{display:none}", ".a p{display:none}", "div>#s{display:none}"),
        *("*{display:none}html,body,b{display:block}", "body{color:#fff}b{color:red}"),
        *("#s{display:none}.q{display:block}", ".q{display:none!important}#s{display:block}"),
        *(".q{display:block}.r{display:none}", ".q{display:none}.x .q,.q:hover{display:block}"),
        *(
            "@media screen{.q{display:none}}",
            "@media only screen and (min-width:1px){p{opacity:0}}",
        ),
        *(".q{display:none}@media print{.q{display:block}}", "@media not print{.q{display:none}}"),
        ".q{display:none}@media (max-width:1px){.q{display:block}}",
        "@import 'a';@font-face{a:b}/* } */i{content:'}'}@media print{i{top:0}}.q{display:none}",
        ".a{background:#123}.q{color:#123}",
        pytest.param(
            "".join(f".c{n}{{color:red}}" for n in range(9000)) + ".q{display:none}", id="many"
        ),
    ],
)
def test_a_style_sheet_hides_text(sheet, order):
    assert read(order.format(sheet, PAGE)) == (["pills"], ["agenda"])


@pytest.mark.parametrize(
    "sheet",
    [
        *(".x,#q,q,i.q,.x .q,.q.x,.q .q{display:none}", "/* .q{display:none} */"),
        *(".q{display:none}.q{display:block}", ".q{display:none}.a .q{display:block}"),
        *(".q:hover,.q::before,.q:not(.r),.q[x],i+.q{display:none}", "@keyframes p{p{opacity:0}}"),
        *("@media print{.q{display:none}}", "@media (max-width:600px){.q{display:none}}"),
        ".q{display:none}@media screen and (max-width:600px){.q{display:block!important}}",
        *(
            ".q{display:none}p[class]{display:block}",
            ".q{color:#fff}div:first-child{background:red}",
        ),
    ],
)
def test_a_rule_that_does_not_apply_or_is_undone_hides_nothing(sheet):
    assert read(f"<style>{sheet}</style>{PAGE}") == (["agenda", "pills"], [])


@pytest.mark.parametrize(
    "html",
    [
        "<section hidden>agenda</section>pills",
        "<made-up HIDDEN=''><h1>agenda</made-up></h1></made-up>pills",
        '<table><tr style="display:none"><td><p>agenda<tr><td>pills</table>',
        "<table><tr><td hidden><div>agenda<td>pills</table>",
        "<table hidden><tr><td>agenda</td></tr>pills</table>",
        "<ul><li hidden><div>agenda<li>pills</ul>",
        "<body bgcolor=000000 text=white><font color=black>agenda</font> pills",
        '<table bgcolor="#036"><td><font color=003366>agenda</font><font color=white>pills',
        "<font color=white>agenda<a href=#>pills</a></font>",
        "<p><font color=white><p>agenda</font><p>pills",
        '<div style="font-size:0">agenda<p style="font-size:9px">pills</p></div>',
        '<div style="font-size:0"><p style="font-size:2em">agenda</p><font size=3>pills</font>',
        '<div style="visibility:hidden">agenda<p style="visibility:visible">pills</p></div>',
        '<div hidden><p style="display:block">agenda</p></div>pills',
        "<p hidden>agenda<div>pills</div></p>",
        "<b><span hidden>agenda</b>pills</span>",
        "<b><div hidden></b>agenda</div>pills",
        '<div hidden><!-- <div> --><img alt="<div>">agenda</div>pills</div>',
        "<div hidden/>agenda</div><wbr hidden><td hidden>pills",
        "pi<span hidden>agenda</span>lls",
        "pi<div hidden><p>agenda</p><br></div>lls",
        "<template>agenda</template>pills",
        '<svg><g display="none"><text>agenda</text></g><g hidden/><text>pills</text></svg>',
        pytest.param("<div>" * 5000 + "<p hidden>agenda</p>pills", id="deep"),
    ],
)
def test_any_element_hides_its_own_text_and_no_more(html):
    assert read(html) == (["pills"], ["agenda"])


@pytest.mark.parametrize(
    "html",
    [
        "<textarea><!--</textarea>pills-->",
        "<xmp><!-- pills -->",
        "<style><style></style>pills</style>",
        "<!--[if mso]><style>p{display:none}</style><![endif]--><p>pills",
        '<p title="<style>p{display:none}</style>">pills',
        "<style media=print>p{display:none}</style><p>pills",
        '<style>p{display:none}</style><p style="display:block">pills',
        "<table background=a.png><td><font color=white>pills",
    ],
)
def test_markup_that_only_seems_to_hide_leaves_its_text(html):
    assert read(html) == (["pills"], [])


def test_hidden_words_have_little_room_and_more_if_little_is_shown():
    many = [f"w{n}" for n in range(200)]
    hidden = f"<p hidden>{' '.join(many)}</p>"
    assert read(hidden + "pills " * 100) == (["pills"], many[:16])
    assert read(hidden) == ([], many[:48])
    assert values("trait:", names(mail((HTML, hidden)))) == ["hidden-text", "mostly-hidden"]


def test_html_past_the_limits_is_all_shown_and_is_a_trait():
    tokens = names(mail((HTML, "<div hidden>" * 20_000 + "pills")))
    assert {"pills", "trait:tangled-html"} <= set(tokens)


def test_one_parts_style_sheet_does_not_reach_the_next():
    tokens = names(mail((HTML, "<style>p{display:none}</style><div hidden>"), (HTML, "<p>pills")))
    assert "pills" in tokens


def test_svg_gives_its_words_and_links():
    svg = """<?xml version="1.0"?><svg><title/><a xlink:href="//one.example.net"><text>Open</text>
    </a><a href="two.example.net"><rect/></a><text style="color:#fff;font-size:2px">vo<tspan>ice
    </tspan><tspan x="0">new</tspan><tspan dy="1em">mail</tspan></text><text><![CDATA[now]]></text>
    </svg>"""
    assert words(svg, HTML) == ["open", "voice", "new", "mail", "now"]
    assert {"url:one.example.net", "url:two.example.net"} <= set(names(mail((HTML, svg))))


def part(subtype, text):
    return f"Content-Type: text/{subtype}\n\n{text}"


def multipart(subtype, *parts):
    body = "".join(f"--{subtype}\n{it}\n" for it in parts)
    return f"Content-Type: multipart/{subtype}; boundary={subtype}\n\n{body}--{subtype}--\n"


PLAIN, SHOWN = part("plain", "agenda pills"), part("html", "<p>pills")


@pytest.mark.parametrize(
    "raw",
    [
        multipart("alternative", PLAIN, SHOWN),
        multipart("alternative", SHOWN, PLAIN),
        multipart("alternative", PLAIN, part("enriched", "agenda"), SHOWN, PLAIN),
        multipart("mixed", multipart("alternative", PLAIN, multipart("related", SHOWN))),
        multipart("related", SHOWN, PLAIN),
    ],
)
def test_text_that_html_is_shown_in_place_of_is_hidden(raw):
    tokens = raw_names(raw.encode())
    assert values("opening:", tokens) == ["pills"]
    assert values("hidden:", tokens) == ["agenda"]
    assert "agenda" not in tokens


@pytest.mark.parametrize(
    "raw",
    [
        multipart("mixed", PLAIN, SHOWN),
        multipart("mixed", multipart("alternative", part("plain", "pills"), SHOWN), PLAIN),
        multipart("alternative", PLAIN, part("html", " ")),
        multipart("alternative", SHOWN, part("calendar", "agenda")),
        multipart(
            "mixed", multipart("related", PLAIN), f"Content-Disposition: attachment\n{SHOWN}"
        ),
    ],
)
def test_text_beside_html_is_otherwise_shown(raw):
    assert {"agenda", "pills"} <= set(raw_names(raw.encode()))


@pytest.mark.parametrize("fillers", [4, 20, 200])
@pytest.mark.parametrize("place", [0, 2, 200])
def test_filler_parts_leave_room_for_every_part(fillers, place):
    parts = [(TEXT, " ".join(f"w{i}x{j}" for j in range(500))) for i in range(fillers)]
    parts.insert(place, (HTML, "buy cheap pills"))
    assert {"buy", "cheap", "pills"} <= set(names(mail(*parts)))
