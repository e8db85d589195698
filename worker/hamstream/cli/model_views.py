"""`hamstream model list`, `show` and `words`. They need Redis alone."""

import asyncio
from typing import Any

import click
import msgspec
lazy import numpy as np

from hamstream.cli.options import with_settings
from hamstream.cli.output import json_option, moment, say, say_json, say_table
from hamstream.model.catalog import Catalog, Definition
from hamstream.settings import Settings
from hamstream.store.catalog import CatalogCopy
from hamstream.store.connection import Connection
from hamstream.store.counts import Head, ModelStore
lazy from hamstream.admin.loading import read_model
lazy from hamstream.mail.tokens import token_hash


def describe(catalog: Catalog, definition: Definition, head: Head) -> dict[str, Any]:
    classes = definition.settings.classes
    return {
        "name": definition.name,
        "active": definition.name == catalog.active_name,
        "version": head.version,
        "tokens": head.tokens,
        "digest": f"{head.digest:016x}",
        "labels": dict(zip(classes, head.labels or [0] * len(classes), strict=True)),
        "created": moment(definition.created_ms),
        "algorithm": definition.algorithm,
        "settings": msgspec.structs.asdict(definition.settings),
        "excluded_reporters": definition.excluded_reporters,
        "trusted_reporters": definition.trusted_reporters,
    }


async def _described(settings: Settings, names: list[str | None] | None) -> list[dict[str, Any]]:
    async with Connection(settings.redis) as redis:
        catalog = await CatalogCopy(redis, settings.namespace).read()
        return [
            describe(catalog, it, await ModelStore(redis, settings.namespace, it).head())
            for it in (catalog.models if names is None else map(catalog.model, names))
        ]


def show_model(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(facts)
        return
    facts = {key: value for key, value in facts.items() if key != "settings"} | facts["settings"]
    for key, value in facts.items():
        if isinstance(value, dict):
            value = [f"{count:,} {name}" for name, count in value.items()]
        if isinstance(value, list | tuple):
            value = ", ".join(value) or "none"
        say(f"{key:<19}{('yes' if value else 'no') if isinstance(value, bool) else value}")


@click.command("list")
@json_option
@with_settings
def list_(settings: Settings, as_json: bool) -> None:
    """List the models. Only the active one learns as labels come."""
    models = asyncio.run(_described(settings, None))
    if as_json:
        say_json(*models)
        return
    say_table(
        ["name", "", "kind", "version", "tokens", "digest", "created"],
        (
            [
                it["name"],
                "active" if it["active"] else "",
                it["settings"]["kind"],
                *(it[key] for key in ("version", "tokens", "digest", "created")),
            ]
            for it in models
        ),
    )


@click.command()
@click.argument("name", required=False)
@json_option
@with_settings
def show(settings: Settings, name: str | None, as_json: bool) -> None:
    """Show a model's version, size, digest and settings. By default, the active one's."""
    show_model(asyncio.run(_described(settings, [name]))[0], as_json)


@click.command()
@click.argument("tokens", nargs=-1, required=True, metavar="WORD...")
@click.option("--model", "name", help="Look in this model, not the active one.")
@json_option
@with_settings
def words(settings: Settings, tokens: tuple[str, ...], name: str | None, as_json: bool) -> None:
    """Show the counts of words, or of any token as `hamstream tokens` prints it.

    \b
    Example:
      hamstream model words invoice subject:winner
    """
    hashes = [token_hash(token) for token in tokens]
    loaded = asyncio.run(read_model(settings, name, np.array(hashes, np.uint64))).model
    classes = loaded.settings.classes
    rows = [
        (token, loaded.counts(key), loaded.weight(key))
        for token, key in zip(tokens, hashes, strict=True)
    ]
    if as_json:
        for token, counts, weight in rows:
            named = dict(zip(classes, counts, strict=True))
            say_json({"word": token, "counts": named, "weight": weight})
        return
    say_table(
        ["word", *classes, "weight", "speaks for"],
        (
            [token, *counts, f"{weight:+.3f}", _leaning(classes, counts, weight)]
            for token, counts, weight in rows
        ),
    )
    say("", _COUNTS_MEAN[loaded.settings.kind], "A weight above zero is evidence against ham.")


_COUNTS_MEAN = {
    "weighted": "Counts are not numbers of mails: a label adds more the more wrong the model was.",
    "bernoulli": "A count is the number of mails of that class that had the word.",
    "multinomial": "A count is how often the word occurred in mails of that class.",
}


def _leaning(classes: tuple[str, ...], counts: list[int], weight: float) -> str:
    if not any(counts) or not weight:
        return "neither" if any(counts) else "nothing: it has no counts"
    return "ham" if weight < 0 else classes[1 + counts[1:].index(max(counts[1:]))]
