"""Reads a named model and the rules from Redis alone, for commands that look or score."""

import asyncio

from hamstream.errors import Stop
from hamstream.model.model import Model
from hamstream.model.rule_table import RuleTable
from hamstream.model.slots import Keys
from hamstream.settings import Settings
from hamstream.store import model_copy
from hamstream.store.catalog import CatalogCopy
from hamstream.store.connection import Connection
from hamstream.store.counts import ModelStore

_TRIES = 3


async def read_model(
    settings: Settings, name: str | None, only: Keys | None = None
) -> model_copy.ModelCopy:
    """A copy that stays at one version. With `only`, it may load just those tokens' buckets."""
    async with Connection(settings.redis) as redis:
        catalog = await CatalogCopy(redis, settings.namespace).read()
        definition = catalog.model(name)
        store = ModelStore(redis, settings.namespace, definition)
        for _ in range(_TRIES - 1):
            try:
                copy = await _load(store, only)
                break
            except model_copy.ChangesMissed, model_copy.DigestMismatch:
                await asyncio.sleep(0.2)
        else:
            copy = await _load(store, only)
    if copy.head.version < (committed := catalog.progress(definition.name).version):
        remedy = (
            "a running learner fills it again"
            if definition.name == catalog.active_name
            else f"run `hamstream model rebuild {definition.name} --resume`"
        )
        raise Stop(
            f"Redis has version {copy.head.version} of model {definition.name}, "
            f"which had reached {committed}; {remedy}"
        )
    return copy


async def read_rule_table(settings: Settings) -> RuleTable:
    async with Connection(settings.redis) as redis:
        changes = await CatalogCopy(redis, settings.namespace).read_rules()
    return RuleTable(settings.authentication.servers, changes)


async def _load(store: ModelStore, only: Keys | None) -> model_copy.ModelCopy:
    if only is not None:
        store.definition.require_usable()
        model = Model(store.definition.settings)
        buckets = sorted(set(model.bucket_of(only).tolist()))
        if buckets and not model.needs_all_counts and len(buckets) < model.settings.buckets // 2:
            copy = model_copy.ModelCopy(store.definition, model, await store.head())
            await model_copy.load_buckets(store, copy, buckets)
            return copy
    return await model_copy.load_copy(store)
