"""`hamstream model`."""

import click

from hamstream.cli.lazy import LazyGroup

_COMMANDS = {
    "list": ("model_views:list_", "List the models."),
    "show": ("model_views:show", "Show a model's version, size, digest and settings."),
    "words": ("model_views:words", "Show the counts of words."),
    "rebuild": ("model_changes:rebuild", "Build a new model from the label journal."),
    "promote": ("model_changes:promote", "Switch the running service to a model."),
    "drop": ("model_changes:drop", "Remove a model that is not active."),
}


@click.group(cls=LazyGroup, lazy=_COMMANDS)
def model() -> None:
    """List, inspect, rebuild, promote and drop models.

    \b
    To undo one reporter's labels:
      hamstream model rebuild repaired --exclude-reporter user-17
      hamstream replay --since 1d --compare default repaired
      hamstream model promote repaired
    """
