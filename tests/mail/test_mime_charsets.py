import base64

import pytest
import webencodings
from hypothesis import given, settings
from hypothesis import strategies as st

from hamstream.mail.mime import parse
from hamstream.mail.mime.charsets import CODECS, KEYS
from hamstream.mail.parsed import HTML, TEXT, damage_codes, header_values, sections


def body(charset, data, encoding=b"8bit"):
    head = b"Content-Type: text/plain; charset=%b\nContent-Transfer-Encoding: %b\n\n"
    mails = parse([head % (charset.encode(), encoding) + data])
    words = "".join(text.decode() for kind, text in sections(mails.mail(0)) if kind == TEXT)
    return words, damage_codes(int(mails.damage()[0]))


def subject(value, headers=b""):
    return header_values(parse([b"Subject: %b\n%b\n" % (value, headers)]).mail(0), "subject")[0]


DECLARED = [
    ("ISO-8859-1", "cp1252", "café – 5 €"),
    ("iso_8859-2", "iso8859_2", "žluťoučký kůň"),
    ("iso-8859-7", "iso8859_7", "καφές"),
    ("iso-8859-8-i", "iso8859_8", "קפה"),
    ("latin9", "iso8859_15", "œuf €"),
    ("windows-1251", "cp1251", "дешёвый кофе"),
    ("x-cp1256", "cp1256", "قهوة"),
    ("KOI8-R", "koi8_r", "дешёвый кофе"),
    ("tis-620", "cp874", "กาแฟ"),
    ("GB2312", "gbk", "咖啡 朱镕基"),
    ("gb18030", "gb18030", "咖啡 ☕"),
    ("big5", "big5", "咖啡價格"),
    ("Shift_JIS", "cp932", "コーヒー①"),
    ("euc-jp", "euc_jp", "珈琲"),
    ("ks_c_5601-1987", "cp949", "커피"),
    ("ISO-2022-JP", "iso2022_jp", "コーヒーの値段"),
    ("utf-7", "utf_7", "café"),
    ("utf-16", "utf_16", "кофе上 č"),
    ("utf-16", "utf_16_le", "a café"),
    ("utf-16", "utf_16_be", "a café"),
    ("UTF-16BE", "utf_16_be", "кофе"),
    ("utf-32", "utf_32", "café ☕"),
    ("utf8", "utf_8", "café 𝐀"),
    ("us-ascii", "utf_8", "café"),
    ("", "utf_8", "café"),
    ("iso-8859-1", "utf_8_sig", "café"),
    ("", "utf_16", "café"),
]


@pytest.mark.parametrize(("charset", "codec", "words"), DECLARED)
def test_a_body_is_read_in_its_charset(charset, codec, words):
    data = f" {words}\r\n{words}\r\n".encode(codec)
    assert body(charset, data) == (f"{words}\n{words}", [])
    assert body(charset, base64.encodebytes(data), b"base64") == (f"{words}\n{words}", [])


@pytest.mark.parametrize(("charset", "codec", "words"), DECLARED[:-2])
def test_an_encoded_word_is_read_in_its_charset(charset, codec, words):
    word = b"=?%b?B?%b?=" % (charset.encode(), base64.b64encode(words.encode(codec)))
    assert subject(b"Re: " + word + b" now") == f"Re: {words} now"


@pytest.mark.parametrize(
    ("label", "meta", "codec"),
    [
        ("", '<meta charset="koi8-r">', "koi8_r"),
        ("", "<meta name=a><META CHARSET = gb2312/>", "gbk"),
        ("; charset=us-ascii", "<meta http-equiv=a content='text/html; charset=cp1251'>", "cp1251"),
        ("; charset=koi8-r", "<meta charset=cp1251>", "koi8_r"),
        ("", "<meta charset=koi8-r>", "utf_8"),
        ("", "<meta charset=iso-2022-jp>", "iso2022_jp"),
        ("", "<a charset=cp1251><meta charset=koi8-r>", "koi8_r"),
    ],
)
def test_a_meta_tag_names_the_charset_that_the_header_does_not(label, meta, codec):
    html = f"<html>{meta}<p>привет"
    mails = parse([f"Content-Type: text/html{label}\n\n{html}".encode(codec)])
    assert list(sections(mails.mail(0)))[-1] == (HTML, html.encode())
    assert mails.damage().tolist() == [0]


NO_CODEC = {"iso-2022-cn", "iso-2022-cn-ext", "replacement"}
SAMPLES = ["咖啡", "кофе", "コーヒー", "커피", "καφές", "קפה", "قهوة", "กาแฟ", "café"]


@pytest.mark.parametrize("label", sorted(set(webencodings.LABELS) - NO_CODEC))
def test_every_whatwg_label_is_read_as_the_standard_says(label):
    special = {"csiso2022kr": "iso2022_kr", "iso-2022-kr": "iso2022_kr", "hz-gb-2312": "hz"}
    special |= dict.fromkeys(["ansi_x3.4-1968", "ascii", "us-ascii"], "utf_8")
    codec = (special | {"x-user-defined": "cp1252"}).get(label)
    codec = codec or webencodings.lookup(label).codec_info.name
    words = "ok " + next(it for it in SAMPLES if it.encode(codec, "ignore").decode(codec) == it)
    assert body(label, base64.b64encode(words.encode(codec)), b"base64") == (words, [])


def test_no_label_names_two_charsets():
    assert len(set(KEYS.tolist())) == len(KEYS)


@pytest.mark.parametrize(
    "part",
    [
        b'--b\nContent-Type: text/plain; charset="gb2312"\n\nhi',
        b"--b\nContent-Type: text/plain; charset=us-ascii\n\nhi\n"
        b"--b\nContent-Type: text/html;\n CHARSET = GBK\n\nhi",
        b"--b\nContent-Type: text/html\n\n<meta charset=3Dgbk>",
    ],
)
def test_a_raw_subject_is_in_the_charset_that_a_part_names(part):
    head = b"Content-Type: multipart/mixed; boundary=b\n\n%b\n--b--" % part
    assert subject("免费咖啡".encode("gbk"), head) == "免费咖啡"
    assert subject("免费咖啡".encode(), head) == "免费咖啡"


def test_a_raw_file_name_is_in_the_charset_of_an_earlier_part_of_its_own_mail():
    text = b"--b\nContent-Type: text/plain; charset=koi8-r\n\nhi\n"
    file = "--b\nContent-Type: image/gif; name=кофе\n\n".encode("koi8_r")
    head = b"Content-Type: multipart/mixed; boundary=b\n\n"
    mails = parse([head + text + file, head + file])
    assert ["кофе".encode() in mails.mail(i) for i in range(2)] == [True, False]


def test_iso_2022_jp_needs_no_label():
    data = "Re: 無料 now".encode("iso2022_jp")
    assert subject(data) == "Re: 無料 now"
    assert body("", data) == ("Re: 無料 now", [])
    assert subject(b"a\x1b[1mb") == "a\x1b[1mb"


@pytest.mark.parametrize(
    ("charset", "data", "words", "damage"),
    [
        ("", b"caf\xe9 \x80", "café €", ["bad_bytes"]),
        ("utf-8", b"caf\xe9", "café", ["bad_bytes"]),
        ("utf-8", "кофе ".encode() + b"\xff ok", "кофе \ufffd ok", ["bad_bytes"]),
        ("gb2312", "咖啡 ".encode("gbk") + b"\xff ok", "咖啡 \ufffd ok", ["bad_bytes"]),
        ("windows-1252", b"a \x81", "a \ufffd", ["bad_bytes"]),
        ('\\"koi8-r\\"', "кофе".encode("koi8_r"), "кофе", []),
        ("default", "café".encode(), "café", ["unknown_charset"]),
        ("default", b"caf\xe9", "café", ["unknown_charset", "bad_bytes"]),
        *((name, b"a\\x41", "a\\x41", ["unknown_charset"]) for name in ("unicode_escape", "rot13")),
    ],
)
def test_bad_bytes_and_unknown_charsets_spoil_nothing_else(charset, data, words, damage):
    assert body(charset, data) == (words, damage)


def test_utf16_in_a_multipart_does_not_take_the_delimiters_line_end():
    part = b"Content-Type: text/plain; charset=utf-16\n\n" + "café".encode("utf_16")
    mails = parse([b"Content-Type: multipart/mixed; boundary=b\n\n--b\n%b\n--b--" % part])
    assert (TEXT, "café".encode()) in sections(mails.mail(0))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (
            b"=?utf-8?Q?caf=C3=A9_au?=\n =?ISO-8859-1?q?_lait_=E0?= emporter",
            "café au lait à emporter",
        ),
        (b"=?utf-8?Q?caf=C3?= =?UTF-8?B?qQ?=", "café"),
        (b"=?gb2312?B?v6e3?=\r\n\t=?gb2312?B?yA==?=", "咖啡"),
        (b"V=?utf-8?q?ia?=gra", "Viagra"),
        (b"=?utf-8*en?Q?what? with spaces?=", "what? with spaces"),
        (b"=?utf-8?Q?a=0D=0ATo:_b?=", "a  To: b"),
        (b"=?utf-8?B?Y2Fmw6k", "café"),
        (b"1 =? 2 ?= =?x?y?z?=", "1 =? 2 ?= =?x?y?z?="),
        (b"caf\xe9", "café"),
    ],
)
def test_subjects_are_decoded_as_senders_write_them(value, words):
    assert subject(value) == words


@pytest.mark.parametrize("codec", ["koi8_r", "utf_8"])
def test_a_raw_subject_is_utf8_or_else_in_the_bodys_charset(codec):
    assert subject("кофе".encode(codec), b"Content-Type: text/plain; charset=koi8-r\n") == "кофе"


@pytest.mark.parametrize("codec", CODECS[: CODECS.index("utf_8")])
def test_single_byte_tables_agree_with_pythons_codecs(codec):
    data = bytes(range(33, 256))
    assert body(codec, data)[0] == data.decode(codec, "replace")


EDGES = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xed\xee\xf0\xf4\xf5"


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(EDGES), min_size=1, max_size=4).map(bytes))
def test_utf8_is_valid_exactly_when_python_says_so(data):
    is_valid = data.decode(errors="ignore").encode() == data
    assert (body("utf-8", data) == (data.decode(errors="ignore"), [])) == is_valid
