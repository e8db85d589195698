"""bogofilter, and rspamd with its Bayes classifier alone, timed in CPU-seconds of their own."""

import resource
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from subprocess import DEVNULL
from urllib.error import HTTPError

from deploy.local.deployment import eventually
from deploy.local.servers import Redis, free_port
from tests.bench.rig import cpu_seconds


class Bogofilter:
    """One process reads all the files of a run: its fastest way."""

    def __init__(self, folder):
        folder.mkdir()
        self._command = ["bogofilter", "-C", "-d", str(folder), "-b"]

    def learn(self, entries):
        """Mails per CPU-second."""
        spam = [entry for entry in entries if entry.label != "ham"]
        ham = [entry for entry in entries if entry.label == "ham"]
        return len(entries) / (self._run("-s", spam) + self._run("-n", ham))

    def score(self, entries):
        return len(entries) / self._run("-TT", entries, answers=len(entries))

    def _run(self, flag, entries, answers=0):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        names = "".join(f"{entry.path}\n" for entry in entries)
        done = subprocess.run([*self._command, flag], input=names, capture_output=True, text=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert done.returncode < 3, done.stderr
        assert len(done.stdout.splitlines()) == answers
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


RSPAMD_CONFIG = """
options {
  filters = "";
  disable_monitoring = true;
  allow_raw_input = true;
  words_decay = 600;
  classify_headers = ["User-Agent", "X-Mailer", "Content-Type", "X-MimeOLE"];
  url_tld = "/usr/share/rspamd/effective_tld_names.dat";
  pidfile = "FOLDER/pid";
  tempdir = "FOLDER";
  hs_cache_dir = "FOLDER";
  dns { nameserver = ["127.0.0.1:NO_DNS"]; }
}
lang_detection { languages = "/usr/share/rspamd/languages"; }
logging { type = "file"; level = "error"; filename = "FOLDER/log"; }
actions { reject = 15; }
worker "controller" { count = 1; bind_socket = "127.0.0.1:PORT"; secure_ip = "127.0.0.1"; }
classifier "bayes" {
  backend = "redis";
  servers = "REDIS";
  timeout = 30s;
  new_schema = true;
  min_learns = 1;
  min_tokens = 1;
  tokenizer { name = "osb"; }
  cache { }
  statfile { symbol = "BAYES_SPAM"; spam = true; }
  statfile { symbol = "BAYES_HAM"; spam = false; }
}
"""


class Rspamd:
    def __init__(self, port, pids):
        self._port, self._pids = port, pids

    def post(self, route, raw):
        """False if it refuses the mail, as it does one that it has learned already."""
        try:
            urllib.request.urlopen(f"http://127.0.0.1:{self._port}/{route}", raw, 60).close()
        except HTTPError as refusal:
            refusal.close()
            return False
        return True

    def learn(self, entries):
        return self._rate(entries, lambda it: "learnham" if it.label == "ham" else "learnspam", 1)

    def score(self, entries):
        return self._rate(entries, lambda it: "checkv2", 8)

    def _rate(self, entries, route, at_once):
        before = cpu_seconds(*self._pids)
        with ThreadPoolExecutor(at_once) as pool:
            accepted = sum(pool.map(lambda it: self.post(route(it), it.read()), entries))
        assert accepted > 0.9 * len(entries)
        return len(entries) / (cpu_seconds(*self._pids) - before)


@contextmanager
def rspamd(folder):
    with Redis(folder / "redis", "--appendonly", "no") as redis:
        port, config = free_port(), RSPAMD_CONFIG
        values = {"PORT": port, "NO_DNS": free_port(), "REDIS": redis.address, "FOLDER": folder}
        for name, value in values.items():
            config = config.replace(name, str(value))
        (folder / "config").write_text(config)
        command = ["rspamd", "--no-fork", "--insecure", "-c", "config", f"--var=DBDIR={folder}"]
        with subprocess.Popen(command, cwd=folder, stdout=DEVNULL, stderr=DEVNULL) as server:
            peer = Rspamd(port, (server.pid, redis.pid))

            def answers():
                with suppress(OSError):
                    return peer.post("checkv2", b"Subject: ready\n\nready\n")

            try:
                eventually(answers)
                yield peer
            finally:
                server.terminate()
