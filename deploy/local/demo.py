"""`deploy/dev demo [INDEX]` shows the service at work, on a Kafka and a Redis of its own.

Every command shown is the one that runs, and every figure is counted from verdicts in Kafka.
The campaign mails that are scored are always new ones: none of them has been reported.
"""

import contextlib
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click
from rich.console import Console

from deploy.local import mailgen
from deploy.local.deployment import HAMSTREAM, Deployment, eventually
from deploy.local.servers import Kafka, Redis
from hamstream.errors import Stop
from hamstream.files.index import Entry, read_index

GENERATED_MAILS = 3000
MOST_MAILS = 6000
TRAINING_SHARE = 2 / 3
WAVE_MAILS = 10
MOST_ROUNDS = 10
REPORTERS = 3
WRONG_LABELS = 50
CAUGHT_SHARE = 0.9
VERDICTS_SHOWN = 6
COLOURS = {"ham": "green", "spam": "red", "unsure": "yellow"}

console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


def heading(text: str) -> None:
    console.print(f"\n{text}", style="bold")


def tell(text: str) -> None:
    console.print(f"  {text}")


def show_command(*words: str) -> None:
    console.print(f"  $ {shlex.join(['hamstream', *words])}", style="cyan")


def tally(labels: Iterable[str]) -> str:
    counts = Counter(labels)
    return ", ".join(f"{counts[label]:,} {label}" for label in COLOURS)


class Demo:
    def __init__(self, deployment: Deployment, truth: Mapping[str, str]) -> None:
        self.deployment = deployment
        self.truth = truth
        self.sent = 0
        self.random = random.Random(1)

    def hamstream(self, *words: str, quiet: bool = False) -> list[str]:
        show_command(*words)
        done = subprocess.run(
            [*HAMSTREAM, *words],
            cwd=self.deployment.folder,
            env=self.deployment.environment(),
            stdout=subprocess.PIPE,
            text=True,
            # In its own session the child does not get Ctrl-C, so it prints no error. The demo
            # gets it, and `subprocess.run` then kills the child.
            start_new_session=True,
        )
        if done.returncode:
            raise Stop(f"hamstream {words[0]} failed")
        lines = done.stdout.splitlines()
        for line in [] if quiet else lines:
            console.print(f"  {line}", style=COLOURS.get(line.partition(" ")[0]))
        return lines

    def stream(self, folder: str) -> dict[str, str]:
        """Send the folder's mail, and return each mail's label by id."""
        self.hamstream("send", folder)
        self.sent += len(os.listdir(self.deployment.folder / folder))
        verdicts = self.deployment.values("verdicts", at_least=self.sent)
        return {it["id"]: it["label"] for it in verdicts if it["id"].startswith(folder)}

    def wave(self, number: int) -> bool:
        """Send new mails of the campaign, and return whether enough of them were caught."""
        folder = self.deployment.folder / f"wave-{number}"
        folder.mkdir()
        for name in range(WAVE_MAILS):
            (folder / f"{name}.eml").write_bytes(mailgen.campaign(self.random, time.time()))
        labels = list(self.stream(f"{folder.name}/").values())
        tell(f"verdicts: {tally(labels)}")
        return labels.count("spam") >= CAUGHT_SHARE * WAVE_MAILS

    def train(self) -> None:
        heading("2. Train it on mail that is already sorted")
        self.hamstream("train", "--index", "sorted/index")
        self.wait_for_scorer()

    def wait_for_scorer(self) -> None:
        service = self.deployment.services[0]
        learned = len(self.deployment.records("labels"))
        eventually(lambda: service.metric("model_version", job_name="scorer") >= learned)

    def classify(self) -> None:
        heading("3. Stream mail that it has not seen")
        labels = self.stream("new/")
        self.hamstream("tail", "--since", "1h", "--limit", str(VERDICTS_SHOWN))
        tell("... The score is the log-odds of spam. Between two thresholds the verdict is unsure.")
        for kind in sorted(set(self.truth.values())):
            given = [label for name, label in labels.items() if self.truth[name] == kind]
            tell(f"of {len(given):,} {kind} mails: {tally(given)}")

    def catch_campaign(self) -> None:
        heading("4. A new spam campaign arrives, written to look like office mail")
        if self.wave(1):
            tell("This model catches it at first sight, so there is nothing to report.")
            return
        heading("5. Three users report it, and the running service learns")
        for number in range(1, MOST_ROUNDS + 1):
            for user in range(REPORTERS):
                self.report("spam", f"wave-{number}/{user}.eml", f"user-{user + 1}")
            if self.wave(number + 1):
                heading(f"After {number * REPORTERS} reports, new mail of the campaign is caught.")
                return
        raise Stop(f"the campaign still gets through after {MOST_ROUNDS * REPORTERS} reports")

    def resist_poison(self) -> None:
        heading("6. One account moves spam out of Junk, which must not spoil the filter for others")
        spam = [name for name, truth in self.truth.items() if truth == "spam"]
        for folder, names in ("rescued", spam[:WRONG_LABELS]), ("other-spam", spam[WRONG_LABELS:]):
            (self.deployment.folder / folder).mkdir()
            for name in names:
                shutil.copy(self.deployment.folder / name, self.deployment.folder / folder)
        self.report("ham", "rescued/", "user-4")
        if spam[WRONG_LABELS:]:
            tell(f"verdicts on the other spam: {tally(self.stream('other-spam/').values())}")

    def look_back(self) -> None:
        heading("7. Ask why a mail got its verdict, and how good the filter has been")
        self.hamstream("explain", "wave-1/0.eml")
        console.print()
        self.hamstream("quality")
        if "spam" in self.truth.values():
            tell("It counts what users say, so step 6's false rescues too: all from one reporter.")

    def report(self, label: str, path: str, reporter: str) -> None:
        lines = self.hamstream(
            "feedback", label, path, "--reporter", reporter, "--wait", quiet=True
        )
        outcomes = Counter(line.split(": ")[1].split()[0] for line in lines)
        tell(f"outcomes: {', '.join(f'{n} {outcome}' for outcome, n in outcomes.items())}")
        self.wait_for_scorer()


def lay_out(entries: Sequence[Entry], folder: Path) -> dict[str, str]:
    """Copy the first mails to sorted/ and the rest to new/. Return the true labels of new/."""
    cut = int(len(entries) * TRAINING_SHARE)
    if {"ham", "spam"} - {entry.label for entry in entries[:cut]}:
        raise Stop("the demo needs both ham and spam in the first two thirds of the index")
    truth = {}
    for name in ("sorted", "new"):
        (folder / name).mkdir()
    with (folder / "sorted/index").open("w") as index:
        for number, entry in enumerate(entries):
            name = f"{'sorted' if number < cut else 'new'}/{number:04}.eml"
            (folder / name).write_bytes(entry.read())
            if number < cut:
                index.write(f"{entry.label} {number:04}.eml\n")
            else:
                truth[name] = entry.label
    return truth


def choose_mail(index: Path | None, folder: Path) -> dict[str, str]:
    if index:
        entries = read_index(index, ("ham", "spam"))[:MOST_MAILS]
        tell(f"The mail is the first {len(entries):,} of your index. The campaign is generated.")
    else:
        entries = read_index(mailgen.write_corpus(folder / "corpus", GENERATED_MAILS, seed=1))
        tell("All the mail here is generated, and far easier to sort than real mail.")
        tell("To use a real corpus: deploy/dev demo INDEX")
    return lay_out(entries, folder)


def play(index: Path | None) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hamstream-demo-")))
        console.print("hamstream demo", style="bold")
        truth = choose_mail(index, folder)
        heading("1. Start Kafka, Redis and the service")
        stack.callback(tell, "Kafka, Redis and the service are stopped, and their data removed.")
        kafka, redis = Kafka(folder / "kafka"), Redis(folder / "redis")
        for server in (kafka, redis):
            stack.callback(server.start().kill)
            tell(f"{type(server).__name__} at {server.address}")
        deployment = stack.enter_context(Deployment(kafka.address, redis.url, "mail", folder))
        show_command("run")
        with console.status("the first start compiles kernels, which takes about a minute"):
            service = deployment.start()
        tell(f"ready; metrics at http://127.0.0.1:{service.port}/metrics")
        demo = Demo(deployment, truth)
        demo.train()
        demo.classify()
        demo.catch_campaign()
        if "spam" in truth.values():
            demo.resist_poison()
        demo.look_back()


@click.command()
@click.argument("index", required=False, type=click.Path(path_type=Path))
def main(index: Path | None) -> None:
    """Train, stream mail, and watch a new spam campaign being learned.

    INDEX lists a real corpus in LABEL PATH lines. Without it the mail is generated.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        play(index)
    except KeyboardInterrupt:
        sys.exit(130)
    except (Stop, AssertionError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main(prog_name="deploy/dev demo")
