"""A real Redis Cluster on loopback: three primaries, each with a replica."""

import contextlib
import subprocess

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from deploy.local.deployment import eventually
from deploy.local.processes import program
from deploy.local.servers import HOST, Redis

_PRIMARIES = 3
_OPTIONS = (
    *("--cluster-enabled", "yes"),
    *("--cluster-node-timeout", 1500),
    *("--cluster-replica-validity-factor", 0),  # a replica may always take over
    *("--cluster-allow-replica-migration", "no"),  # a primary with no slots stays a primary
    *("--repl-diskless-sync-delay", 0),
    *("--repl-ping-replica-period", 1),
    *("--appendonly", "no"),
)


class RedisCluster:
    def __init__(self, folder):
        self._folder = folder
        self._stack = contextlib.ExitStack()
        self._clients = {}  # by server

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            nodes = [self._start_node() for _ in range(2 * _PRIMARIES)]
            primaries, replicas = nodes[:_PRIMARIES], nodes[_PRIMARIES:]
            for n, node in enumerate(primaries):
                first, end = (it * REDIS_CLUSTER_HASH_SLOTS // _PRIMARIES for it in (n, n + 1))
                self._ask(node, "ADDSLOTSRANGE", first, end - 1)
                self._ask(node, "SET-CONFIG-EPOCH", n + 1)
            for node in nodes:
                self._introduce(node)
            self._settle()
            for primary, replica in zip(primaries, replicas, strict=True):
                self._ask(replica, "REPLICATE", self.id_of(primary))
            self._settle()
            self.url = f"redis+cluster://{','.join(node.address for node in nodes)}"
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def owner(self, key):
        """The server that is now the primary of the key's slot."""
        slot, ranges = key_slot(key.encode()), self._ask(self._running()[0], "SLOTS")
        (port,) = (primary[1] for first, last, primary, *_ in ranges if first <= slot <= last)
        return next(node for node in self._clients if node.port == port)

    def client(self, key):
        """A plain client of that server. Do not close it."""
        return self._clients[self.owner(key)]

    def id_of(self, node):
        return self._ask(node, "MYID").decode()

    def add_primary(self):
        """It has no slots and no replica."""
        self._introduce(node := self._start_node())
        self._settle()
        return node

    def fail_over(self, key):
        """Kill the key's primary, wait for its replica to take over, and start it again."""
        former = self.owner(key)
        former.kill()
        eventually(lambda: self.owner(key) is not former)
        former.start()
        self._settle()

    def reshard(self, key, target=None):
        """Move the key's slot to another primary."""
        with self.migration(key, target):
            pass

    @contextlib.contextmanager
    def migration(self, key, target=None):
        """Begin to move the key's slot, and finish when the block ends.

        It yields a function that moves a share of the keys that are left, one by one.
        """
        slot, source = key_slot(key.encode()), self.owner(key)
        others = [node for node in self._primaries() if node is not source]
        target = target or others[0]

        def move(share):
            left = self._ask(source, "GETKEYSINSLOT", slot, 1 << 20)
            for name in left[: round(share * len(left))]:
                self._clients[source].migrate(HOST, target.port, name, 0, 10_000)

        self._ask(target, "SETSLOT", slot, "IMPORTING", self.id_of(source))
        self._ask(source, "SETSLOT", slot, "MIGRATING", self.id_of(target))
        yield move
        move(1)
        for node in dict.fromkeys([target, source, *others]):
            self._ask(node, "SETSLOT", slot, "NODE", self.id_of(target))
        self._settle()

    def cli(self, command, *options):
        """Run `redis-cli --cluster COMMAND`, which must succeed."""
        self._settle()
        words = [program("redis-cli"), "--cluster", command, self._running()[0].address, *options]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr

    def _start_node(self):
        node = Redis(self._folder / f"node-{len(self._clients)}", *_OPTIONS)
        self._stack.callback(node.kill)
        self._clients[node] = self._stack.enter_context(redis.Redis(HOST, node.start().port))
        return node

    def _introduce(self, node):
        for other in self._clients.keys() - {node}:
            self._ask(other, "MEET", HOST, node.port, node.port_for("cluster bus"))

    def _ask(self, node, *command):
        return self._clients[node].execute_command("CLUSTER", *command)

    def _running(self):
        return [node for node in self._clients if node.running]

    def _primaries(self):
        return [node for node, client in self._clients.items() if client.info()["role"] == "master"]

    def _settle(self):
        """Wait until all nodes serve and agree on the slots, and each replica has synchronised."""

        def is_settled():
            views = set()
            for node, client in self._clients.items():
                lines = self._ask(node, "NODES").splitlines()
                rows = [line.partition(b"[")[0].split() for line in lines]  # less open migrations
                views.add(frozenset((row[0], row[3], *row[8:]) for row in rows))
                if (
                    b"cluster_state:ok" not in self._ask(node, "INFO")
                    or any(b"fail" in row[2] for row in rows)
                    or client.info().get("master_link_status") == "down"
                ):
                    return False
            return len(views) == 1

        eventually(is_settled, 30)
