"""What the fork server loads once, so that each worker need not: the libraries and the kernels."""

import importlib
import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
for name in ("cli.main", "cli.group", "cli.run", "cli.model", "service.tasks"):
    importlib.import_module(f"hamstream.{name}")
importlib.import_module("hamstream.warm").warm()
