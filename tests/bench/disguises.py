"""How much spam is still caught in disguise: python -m tests.bench.disguises INDEX...

A model learns the first two thirds of a corpus, and then scores the later spam without learning.
Each spam is first rewritten with one HTML part for its text, so that every disguise fits it. Most
disguises then add 200 words that the learned mail has far more often in ham, before the text.
"""

import html
import random
import re
import struct
from pathlib import Path

import click

from hamstream.evaluation.users import Operator
from hamstream.mail import parsed
from hamstream.mail.batches import Mails
from hamstream.mail.parsed import HTML, PART, TEXT
from hamstream.mail.tokens import tokenize
from hamstream.model.settings import Thresholds
from tests.bench import filters
from tests.bench.accuracy import SPAM, WORD, Corpus
from tests.bench.rig import row, table

HAM_WORDS = 200
HAM_LINKS = 40
MOST_SPAM = 3000

_CYRILLIC = str.maketrans("aceopxy", "асеорху")
_SMALL_CAPITALS = str.maketrans("abcdefghijklmnopqrstuvwyz", "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡʏᴢ")
_MARKUP = re.compile(r"(<style.*?</style>|<[^>]*>|&\w+;|\S*(?:://|www\.|\w/)[^\s<]*)", re.I | re.S)


def page(text):
    return [(PART, "text/html\n\n"), (HTML, text)]


def before(template):
    return lambda text, words, links: page(template.format(words=words, links=links) + text)


def decoy(text, words, links):
    plain = [(PART, "text/plain\n\n"), (TEXT, words)]
    return [(PART, "multipart/alternative\n\n"), *plain, *page(text)]


def respelled(letters):
    def disguise(text, words, links):
        pieces = _MARKUP.split(text)
        pieces[::2] = [it.translate(letters) for it in pieces[::2]]
        return page("".join(pieces))

    return disguise


DISGUISES = {
    "none": before(""),
    "`display:none`": before('<div style="display:none">{words}</div>'),
    "a rule for a class": before("<style>.q{{display:none}}</style><p class=q>{words}</p>"),
    "a rule for an id, in `@media`": before(
        "<p id=q>{words}</p><style>@media screen{{q,#q{{visibility:hidden}}}}</style>"
    ),
    "a rule for a tag": before("<style>kbd{{font-size:0}}</style><kbd>{words}</kbd>"),
    "white on white": before('<p style="background:#fff;color:rgb(254,254,254)">{words}</p>'),
    "`font color` on `bgcolor`": before(
        '<table bgcolor=navy><tr><td><font color="#000080">{words}</font></table>'
    ),
    "transparent": before('<p style="color:transparent">{words}</p>'),
    "a font of 1 pixel": before('<p style="font-size:1px">{words}</p>'),
    "a font of 0": before('<p style="font:0/0 a">{words}</p>'),
    "the `hidden` attribute": before("<section hidden>{words}</section>"),
    "a hidden table row": before('<table><tr style="display:none"><td><p>{words}</table>'),
    "a hidden table cell": before("<table><tr><td hidden>{words}<td></table>"),
    "a decoy plain part": decoy,
    "40 links of ham in a comment": before("<!-- {links} -->"),
    "40 links of ham, hidden": before("<div hidden>{links}</div>"),
    "Cyrillic look-alikes": respelled(_CYRILLIC),
    "small capitals": respelled(_SMALL_CAPITALS),
    "for comparison: the 200 words shown": before("<p>{words}</p>"),
    "for comparison: all text taken for hidden": lambda text, words, links: page(
        f"<template>{text}"
    ),
    "for comparison: no text": lambda text, words, links: page("<p>"),
}


def rewritten(mail, disguise, words, links):
    sections = [(kind, part.decode()) for kind, part in parsed.sections(mail)]
    pages = [part for kind, part in sections if kind == HTML]
    texts = [html.escape(part, quote=False) for kind, part in sections if kind == TEXT]
    kept = [it for it in sections if it[0] in (parsed.HEADER, parsed.ATTACHMENT)]
    body = disguise("\n".join(pages or texts), words, links)
    encoded = [(kind, part.encode()) for kind, part in kept + body]
    return mail[:4] + b"".join(struct.pack("<BI", kind, len(it)) + it for kind, it in encoded)


def caught(corpus):
    """For each disguise, the per cent of later spam whose verdict is spam."""
    learned = 2 * len(corpus.truths) // 3
    model = filters.simulate(corpus, Operator(first=learned), self_label_rate=0).model
    vocabulary = [it.decode() for it in corpus.commoner_in_ham(WORD, learned)]
    urls = [it.decode() for it in corpus.commoner_in_ham(rb"http://[\w./-]+", learned)[:HAM_LINKS]]
    rng, spam = random.Random(0), [i for i in corpus.of(SPAM) if i >= learned]
    spam = rng.sample(spam, min(MOST_SPAM, len(spam)))
    words = [" ".join(rng.sample(vocabulary, min(HAM_WORDS, len(vocabulary)))) for _ in spam]
    links = "".join(f'<a href="{url}">&gt;</a>' for url in urls)
    shares = {}
    for name, disguise in DISGUISES.items():
        pairs = zip(spam, words, strict=True)
        mails = Mails.join([rewritten(corpus.mails[i], disguise, it, links) for i, it in pairs])
        shares[name] = 100 * (model.classify(tokenize(mails), Thresholds()).labels == SPAM).mean()
    return shares


@click.command()
@click.argument("indexes", nargs=-1, required=True, type=click.Path(path_type=Path))
def main(indexes):
    results = {corpus.name: caught(corpus) for corpus in map(Corpus, indexes)}
    table("Per cent of later spam caught, and of the undisguised catch", "disguise", *results)
    for name in DISGUISES:
        row(
            name,
            *(f"{it[name]:.1f} ({100 * it[name] / it['none']:.1f})" for it in results.values()),
        )


if __name__ == "__main__":
    main()
