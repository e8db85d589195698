"""A group that imports a command only when it runs, so that `--help` and hooks start quickly."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import click


class LazyGroup(click.Group):
    def __init__(self, lazy: Mapping[str, tuple[str, str]], **options: Any) -> None:
        """`lazy` gives each command's place under hamstream.cli, and its summary."""
        super().__init__(**options)
        self._lazy = lazy

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._lazy)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self._lazy:
            return None
        command: click.Command = pkgutil.resolve_name(f"hamstream.cli.{self._lazy[name][0]}")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self._lazy.items()])
