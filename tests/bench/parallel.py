"""Runs a function in forked processes, which share the corpora that are already loaded."""

import gc
import multiprocessing

from hamstream.warm import warm

_function = None


def map_in_forks(function, argument_tuples):
    """Yield the result of `function` for each of `argument_tuples`, in order."""
    global _function
    _function = function
    warm()
    gc.freeze()
    with multiprocessing.get_context("fork").Pool() as pool:
        yield from pool.imap(_call_function, argument_tuples)


def _call_function(arguments):
    return _function(*arguments)
