import hashlib
import json
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hamstream.mail.batches import Mails
from hamstream.mail.mime import parse
from hamstream.mail.parsed import ATTACHMENT, HEADER, HTML, PART, TEXT, Damage
from hamstream.mail.tokens import token_hash, token_names, tokenize, tokenize_with_names
from hamstream.model.catalog import ALGORITHM_VERSION
from tests.support.tokens import mail, names, raw_names, values, words

SAMPLE = """\
Received: from out.example.net (out.example.net [192.0.2.7])
 by mx.example.org (Postfix) with ESMTP id 4F2A9 for <sales@example.org>;
 Mon, 4 Jan 2027 09:15:00 +0000
From: "Mug Shop" <offers@shop.example.net>
To: sales@example.org
Subject: Half price mugs
Date: Mon, 4 Jan 2027 09:14:58 +0000
Message-ID: <a1.b2@out.example.net>
X-Mailer: Mailer 2.0
Content-Type: text/html; charset=utf-8

<p>Hot <b>coffee</b>, caf&eacute; 咖啡杯 ｍｕｇ! <a href="https://www.example.net/buy/now/1">Buy</a>
""".encode()


def test_a_change_of_tokens_needs_a_new_version():
    """If this fails, raise ALGORITHM_VERSION and pin the new digest beside it."""
    text = "".join(chr(code) for code in range(0x21000) if not 0xD800 <= code < 0xE000)
    alphabet = [mail((TEXT, " x".join(text[i : i + 200]))) for i in range(0, len(text), 200)]
    others = mail((ATTACHMENT, "image/gif\nmug.gif"), (TEXT, "a b " * 400), damage=2**32 - 1)
    tokens = tokenize(Mails.join([parse([SAMPLE]).mail(0), others, *alphabet]))
    digest = hashlib.sha256(b"".join(array.tobytes() for array in tokens)).hexdigest()[:16]
    assert (ALGORITHM_VERSION, digest) == (3, "1498aed7ac5f6476")


def test_words_lose_their_case_and_the_punctuation_around_them():
    text = '"Hello," (World)! Don\'t e-mail -- _see_ example.org... $3.50; «ПРИВЕТ»—Café’s'
    assert words(text) == [
        *("hello", "world", "don't", "e-mail", "see", "example.org", "3.50", "привет", "café's")
    ]


@pytest.mark.parametrize("kind", [TEXT, HTML])
@pytest.mark.parametrize(
    "twin",
    [
        "ch\u200beap of\u200c\u200dfice pi\u00adl\u2060l\ufeffs",
        "\u202dcheap\u202c off\U000e0041ice p\ufe0fil\u2064ls",
        "ｃｈｅａｐ　ＯＦＦＩＣＥ ｐｉｌｌｓ",
        "𝐜𝐡𝐞𝐚𝐩 𝕠𝕗𝕗𝕚𝕔𝕖 𝓅𝒾𝓁𝓁𝓈",
        "ⓒⓗⓔⓐⓟ\u00a0oﬃce 🅿🅸🅻🅻🆂",
        "ᶜʰᵉᵃᵖ ᵒᶠᶠⁱᶜᵉ ᴾᵢₗₗₛ",
        "ᴄʜᴇᴀᴘ ᴏꜰꜰɪᴄᴇ ᴘɪʟʟꜱ",
        "сhеаp οffісе ріllѕ",
        "CНЕАР ΟFFΙCΕ ᏢIᏞLᏚ",
        "c\u0336h\u0336eap🔥office★pills",
    ],
)
def test_disguised_letters_give_the_plain_words(twin, kind):
    assert words(twin, kind) == ["cheap", "office", "pills"]


@pytest.mark.parametrize(
    "text",
    [
        "привет это сор а не ее хор",
        "καλημέρα το νερό και η γη",
        "the word сор means litter",
        "pdf-файл sms-ка 3д",
        "ılık ɣe işık",
    ],
)
def test_words_in_one_script_stay_as_they_are(text):
    assert words(text) == text.split()
    assert "trait:mixed-scripts" not in names(mail((TEXT, text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ΝOW νote ΥOU yoυr", "now vote you your"),
        ("Plеase сору yоur cаfé", "please copy your café"),
        ("pаsswоrd для входа и сор", "password для входа и сор"),
        ("Пpивeт, большая cкидкa для вас: copок дней", "привет большая скидка для вас сорок дней"),
        ("δωpo", "δωρο"),
        ("wifiроутеры", "wifiроутеры"),
    ],
)
def test_a_word_that_mixes_scripts_is_read_in_one_and_is_a_trait(text, expected):
    assert words(text) == expected.split()
    tokens = names(mail((HEADER, f"subject:{text}")))
    assert values("subject:", tokens) == expected.split()
    assert "trait:mixed-scripts" in tokens


def test_every_format_character_that_python_knows_leaves_a_word_whole():
    formats = [c for c in map(chr, range(0x110000)) if unicodedata.category(c) == "Cf"]
    assert words(" ".join(f"pi{character}lls" for character in formats)) == ["pills"]


def test_combining_accents_give_the_composed_letters():
    text = "café über việt йод 안녕하세요 값"
    assert words(unicodedata.normalize("NFD", text.upper())) == text.split()


@pytest.mark.parametrize(
    "twin",
    [
        "<p>ch<b>e</b>ap</p><P>caf<made-up x=1>é<BR/>pills",
        "ch<!-- a > b -->eap ca<!-->fé<!DOCTYPE x> pi<?xml?>lls",
        "&#99;&#x68;&#X65&#0000097;p&nbsp;caf&eacute;&nbsppil&shy;l&ZeroWidthSpace;s",
        "<title>no</title><style>p {no: no}</style>cheap <script>no<no</SCRIPT>café pills",
        "<a title='no > no' alt = \"no>\">cheap</a> <table><td>café<td>pills</table>",
        'che<span style="DISPLAY: none">no<span>no</span>no</span>ap café pills',
        'che<i style="font-size:0px">no</i>ap café<p style="visibility:hidden">no</p> pills',
        '<td style="font-size:0"><p style="font-size:9px;opacity:0.9">cheap café pills</p></td>',
        '<img style="display:none">cheap café <style> pills',
        "cheap < café <<b>pills&#150;&#0;&#x110000;",
    ],
)
def test_html_gives_the_words_that_a_reader_sees(twin):
    assert words(twin, HTML) == ["cheap", "café", "pills"]


def test_plain_text_keeps_its_tags_and_entities():
    assert words("a<b>c &amp; AT&T") == ["a", "b", "c", "amp", "at", "t"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("免费发票，请mail我", ["免费", "费发", "发票", "请", "mail", "我"]),
        ("無\u200b料です。", ["無料", "料で", "です"]),
        ("ｶﾞｲﾄﾞ ﾊﾟ", ["ガイ", "イド", "パ"]),
        (unicodedata.normalize("NFD", "ください"), ["くだ", "ださ", "さい"]),
        ("ฟรี", ["ฟร", "รี"]),
        ("무료 배송", ["무료", "배송"]),
    ],
)
def test_scripts_without_spaces_give_pairs_of_letters(text, expected):
    assert words(text) == expected


def test_bad_bytes_separate_words():
    assert words(b"one\xfftwo\xe2\x82three\xed\xa0\x80four\0five\xc3") == [
        *("one", "two", "three", "four", "five")
    ]


@pytest.mark.parametrize("padding", [" ", "&nbsp;", "<div>", "<!-- -->", "\u200b", "x"])
def test_padding_does_not_hide_what_follows(padding):
    assert words(padding * 100_000 + " cheap pills", HTML) == ["cheap", "pills"]


@pytest.mark.parametrize("kind", [TEXT, HTML])
def test_the_first_500_words_of_a_part_are_read(kind):
    many = [f"wörd-number-{i}" for i in range(900)]
    assert words(" ".join(many), kind) == many[:500]


def test_opening_and_closing_words_are_noted_again():
    many = [f"w{i}" for i in range(100)]
    tokens = names(mail((TEXT, " ".join(many))))
    assert values("opening:", tokens) == many[:10]
    assert values("closing:", tokens) == many[-30:]


def test_headers_give_words_shapes_and_order():
    assert {
        *("subject:half", "from:offers", "from:shop.example.net", "to:sales", "x-mailer:2.0"),
        *("message-id:out.example.net", "received:192.0.2.7", "hops:1", "headers:^,from,to"),
        *('shape:from:"x x" <x@x>', 'shape:from:"^a ^a"', "shape:message-id:<a9.a9@a"),
    } <= set(raw_names(SAMPLE))


def test_dates_and_queue_ids_change_no_token():
    later = SAMPLE.replace(b"Mon, 4 Jan 2027 09", b"Sun, 13 Jun 2027 23").replace(b"4F2A9", b"77B")
    assert raw_names(later) == raw_names(SAMPLE)


@pytest.mark.parametrize(
    "added",
    [
        "X-Spam-Status: Yes, score=9\nX-Spam-Flag: YES\nX-Virus-Scanned: yes\nX-Rspamd-Score: 9",
        "Return-Path: <offers@example.net>\nDelivered-To: sales@example.org\nX-Original-To: a",
        "Status: RO\nX-UID: 7\nX-Keywords: Junk\nContent-Length: 99\nX-Hamstream-Label: spam",
        "Received: from mx.example.org ([192.0.2.1]) by imap.example.org with LMTP id x; today",
        "Received: by mx.example.org (Postfix, from userid 8)\n"
        "Received: from localhost (localhost [127.0.0.1]) by mx.example.org with ESMTP\n"
        "Received: from localhost (localhost [IPv6:::1]) by 10.0.0.12 with ESMTP",
    ],
)
def test_a_mailbox_copy_has_the_tokens_of_the_live_mail(added):
    assert raw_names(added.encode() + b"\n" + SAMPLE) == raw_names(SAMPLE)


@pytest.mark.parametrize(
    "subject", ["{}Half price", "Re: {}Half price", "AW: [mugs] {}Prix réduit", "{}"]
)
@pytest.mark.parametrize(
    "tag",
    [
        *("[SPAM] ", "[SUSPECTED SPAM]", "[EXTERNAL] ", "EXT: ", "External Email: ", "{Spam?} "),
        *("*****SPAM(5.2)***** ", "*** Spam 9.1 *** ", "[SPAM:####] ", "[?? Probable Spam] "),
        *("[EXT] [SPAM] ***SPAM*** ", "[EXTERNAL]: ", "[EXTERNAL] - ", "(External) ", "<EXT> "),
        *("[CAUTION: External E-Mail] ", "[⚠️ EXTERN] ", "[Spam-Verdacht] ", "[СПАМ] ", "[BULK] "),
        *("[Courriel externe] ", "【外部邮件】", "[迷惑メール] ", "+++SPAM+++ ", "SPAM-LOW: "),
        *("EXTERNAL - ", "***UNCHECKED*** ", "[Not Virus Scanned] ", "外部邮件："),
    ],
)
def test_a_filters_subject_tag_changes_no_token(subject, tag):
    tagged, plain = (mail((HEADER, "subject:" + subject.format(it).strip())) for it in (tag, ""))
    assert names(tagged) == names(plain)


def test_a_tag_may_end_the_subject():
    assert raw_names(SAMPLE.replace(b"mugs\n", b"mugs [SPAM]\n")) == raw_names(SAMPLE)


@pytest.mark.parametrize(
    "subject",
    [
        *("[Spamtools] hello", "[spam-talk] hello", "Warning: wet paint", "External disks: a test"),
        *("Spam and eggs", "Why [SPAM] is added", "[SPAM cheap pills]", "[2] high", "*** low ***"),
    ],
)
def test_what_only_resembles_a_tag_stays_in_the_subject(subject):
    assert values("subject:", names(mail((HEADER, f"subject:{subject}")))) == words(subject)


def test_a_client_that_calls_itself_loopback_is_still_a_hop():
    hop = "received:from [127.0.0.1] (unknown [192.0.2.9]) by mx.example.org with SMTP"
    assert "received:192.0.2.9" in names(mail((HEADER, hop)))


def test_disguises_are_tokens_themselves():
    tokens = names(mail((HTML, "a\u200bb 𝐜 🔥 <p style=display:none>d</p>")))
    assert values("trait:", tokens) == [
        "invisible-character",
        "styled-letter",
        "emoji",
        "hidden-text",
    ]


def test_a_mail_without_text_has_tokens_for_its_structure():
    sections = (PART, "application/pdf\n\nbase64"), (ATTACHMENT, "application/pdf\nMy Bill.pdf.exe")
    assert names(mail(*sections, damage=Damage.BAD_BASE64)) == [
        *("damage:bad_base64", "part:application/pdf", "part:base64", "attachment:application/pdf"),
        *("file:my", "file:bill.pdf.exe", "file:pdf.exe", "file:exe"),
    ]


def test_padded_headers_push_the_subject_and_the_body_back_only_so_far():
    padding = [
        (HEADER, f"{name}:from a{i} " + " ".join(f"w{i}x{j}" for j in range(40)))
        for name in ("received", "to", "x-mailer")
        for i in range(300)
    ]
    tokens = names(mail(*padding, (HEADER, "subject:cheap"), (TEXT, "pills")))
    assert tokens[:2] == ["opening:pills", "subject:cheap"]
    assert tokens.index("pills") < 500


def test_repeats_are_counted_and_names_have_the_kernels_hashes():
    mails = Mails.join([mail((TEXT, "Mug mug CAFÉ mug")), parse([SAMPLE]).mail(0)])
    tokens, texts = tokenize(mails), token_names(mails, 0) + token_names(mails, 1)
    assert [token_hash(text) for text in texts] == tokens.hashes.tolist()
    assert tokens.repeats[texts.index("mug")] == 3
    assert token_hash("CAFÉ") == tokens.hashes[texts.index("café")]


@pytest.mark.parametrize("filler", ["", "." * 400_000], ids=["short", "long"])
def test_chosen_tokens_are_named_for_a_whole_batch_however_much_room_it_takes(filler):
    texts = [filler + " ".join(f"W{i}x{j}" for j in range(500)) for i in range(40)]
    mails = Mails.join([parse([SAMPLE]).mail(0), *(mail((TEXT, text)) for text in texts)])
    tokens, found = tokenize_with_names(mails)
    assert tokens.hashes.tolist() == tokenize(mails).hashes.tolist()
    chosen = [[] if i == 3 else [len(tokens.of(i).hashes) - 1, i] for i in range(41)]
    named = found.at(np.concatenate(chosen).astype(int), np.cumsum([0, *map(len, chosen)]))
    assert named[-2:] == ["closing:w39x499", "w39x30"]
    wanted = [tokens.of(i).hashes[place] for i, places in enumerate(chosen) for place in places]
    assert [*map(token_hash, named)] == wanted


def test_every_bit_of_a_hash_is_even_and_similar_words_do_not_collide():
    mails = [mail((TEXT, " ".join(f"w{i}-{j}" for j in range(500)))) for i in range(600)]
    hashes = tokenize(Mails.join(mails)).hashes
    assert len(np.unique(hashes)) == len(hashes) == 600 * 540
    for shift in range(0, 64, 8):
        counts = np.bincount((hashes >> np.uint64(shift)).astype(np.uint8))
        assert np.abs(counts / counts.mean() - 1).max() < 0.15


def test_empty_batches_and_mails_have_no_tokens():
    assert tokenize(Mails.join([])).offsets.tolist() == [0]
    assert tokenize(Mails.join([b"", mail()])).offsets.tolist() == [0, 0, 0]


def test_threads_do_not_disturb_each_other():
    batches = [Mails.join([mail((TEXT, f"word{i} " * 400))] * 300) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = [tokens.hashes.tolist() for tokens in pool.map(tokenize, batches)]
    assert together == [tokenize(batch).hashes.tolist() for batch in batches]


def test_the_command_prints_one_token_a_line_or_json():
    def run(*options):
        command = [sys.executable, "-m", "hamstream", "tokens", "-", *options]
        return subprocess.check_output(command, input=SAMPLE).decode()

    lines = run().splitlines()
    assert [line for line in lines if ":" not in line] == [
        *("hot", "coffee", "café", "咖啡", "啡杯", "mug", "buy")
    ]
    assert json.loads(run("--json")) == {"mail": "-", "tokens": lines}
