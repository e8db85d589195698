"""Real servers with TLS, logins and rights, and Redis under Sentinel and as a Cluster."""

import contextlib
from pathlib import Path

import redis
import trustme
from cryptography.hazmat.primitives import serialization as pem

from deploy.local.deployment import eventually
from deploy.local.servers import HOST, Kafka, Redis

PASSWORD = "s3cret-Pa55word"
# Kafka reads the users of PLAIN at its start. A test gives one of these its rights.
PLAIN_USERS = [f"user{number}" for number in range(20)]
_JAAS = "org.apache.kafka.common.security.{} required {};"
_SLOTS = 16384


class Certificates:
    """PEM files. `stranger` is a server's with another name; `other_ca` has signed none."""

    def __init__(self, folder):
        self.ca, self.other_ca, self.server, self.stranger, self.client = (
            Path(folder, f"{name}.pem") for name in ("ca", "other", "server", "stranger", "client")
        )

    def write(self):
        self.ca.parent.mkdir(parents=True, exist_ok=True)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        trustme.CA().cert_pem.write_to_path(self.other_ca)
        names = {self.server: HOST, self.stranger: "stranger.example.org", self.client: "client"}
        for path, name in names.items():
            issued = authority.issue_cert(name, common_name=name)
            key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
            # Java reads PKCS #8 alone.
            key = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
            path.write_bytes(key + issued.cert_chain_pems[0].bytes())
        return self

    def redis_args(self, port, certificate=None):
        """Later arguments win, so these move a server's port to TLS."""
        own = certificate or self.server
        return [
            *("--port", 0, "--tls-port", port, "--tls-cert-file", own, "--tls-key-file", own),
            *("--tls-ca-cert-file", self.ca, "--tls-cluster", "yes", "--tls-replication", "yes"),
        ]


class SecureKafka(Kafka):
    """ANONYMOUS, the TLS client `client` and the SCRAM users may do all; PLAIN_USERS nothing."""

    def __init__(self, folder):
        files = self.certificates = Certificates(Path(folder).resolve() / "certificates")
        users = " ".join(f'user_{name}="{PASSWORD}"' for name in PLAIN_USERS)
        scram = _JAAS.format("scram.ScramLoginModule", "")
        config = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:client;User:scram",
            "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/,DEFAULT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": files.server,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": files.ca,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.stranger.ssl.keystore.location": files.stranger,
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.sasl.plain.sasl.jaas.config": _JAAS.format(
                "plain.PlainLoginModule", users
            ),
            "listener.name.bare.sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.bare.scram-sha-256.sasl.jaas.config": scram,
        }
        listeners = dict.fromkeys(("TLS", "MUTUAL", "STRANGER"), "SSL")
        listeners |= {"SASL": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
        logins = [f"--add-scram=SCRAM-SHA-{n}=[name=scram,password={PASSWORD}]" for n in (256, 512)]
        super().__init__(folder, config, listeners=listeners, format_args=logins)

    def command(self):
        if not self.certificates.ca.exists():
            self.certificates.write()
        return super().command()

    def settings(self, listener, mechanism=None, user="scram"):
        """Those that reach this listener, as keywords for a Deployment."""
        found = {"kafka_brokers": self.address_of(listener)}
        if "SSL" in self.listeners[listener]:
            found |= {"kafka_tls": True, "kafka_ca_file": self.certificates.ca}
        if listener == "MUTUAL":
            found["kafka_cert_file"] = self.certificates.client
        if mechanism:
            found |= {"kafka_sasl_mechanism": mechanism, "kafka_username": user}
            found["kafka_password"] = PASSWORD
        return found


def tls_redis(folder, files, *extra_args, certificate=None, config=""):
    """Not yet started. It asks for a client's certificate unless `extra_args` say otherwise."""
    server = Redis(folder, config=config)
    server.extra_args = list(map(str, [*files.redis_args(server.port, certificate), *extra_args]))
    return server


def admin(server, files=None, **options):
    """A plain client, as the server's administrator has."""
    if files:
        options |= {"ssl": True, "ssl_ca_certs": files.ca, "ssl_certfile": files.client}
    return redis.Redis(HOST, server.port, protocol=2, decode_responses=True, **options)


@contextlib.contextmanager
def redis_cluster(folder, files, size=3):
    """Primaries over mutual TLS, each with an equal range of the slots."""
    with contextlib.ExitStack() as stack:
        nodes = [
            stack.enter_context(tls_redis(folder / f"node{n}", files, "--cluster-enabled", "yes"))
            for n in range(size)
        ]
        clients = [stack.enter_context(admin(node, files)) for node in nodes]
        first = HOST, nodes[0].port, nodes[0].port_for("cluster bus")
        for n, client in enumerate(clients):
            slots = n * _SLOTS // size, (n + 1) * _SLOTS // size - 1
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
        for client in clients[1:]:
            client.execute_command("CLUSTER", "MEET", *first)
        eventually(lambda: all(it.cluster("INFO")["cluster_state"] == "ok" for it in clients))
        yield nodes


@contextlib.contextmanager
def redis_sentinel(folder, files):
    """A primary named `main`, its replica and a Sentinel: over mutual TLS, with two passwords."""
    login = "--requirepass", PASSWORD, "--masterauth", PASSWORD, "--repl-diskless-sync-delay", 0
    with (
        tls_redis(folder / "primary", files, *login) as primary,
        tls_redis(folder / "replica", files, *login, "--replicaof", HOST, primary.port) as replica,
    ):
        with admin(replica, files, password=PASSWORD) as client:
            eventually(lambda: client.info()["master_link_status"] == "up")
        config = (
            f"requirepass watch-{PASSWORD}\n"
            f"sentinel monitor main {HOST} {primary.port} 1\n"
            f"sentinel auth-pass main {PASSWORD}\n"
        )
        with tls_redis(folder / "sentinel", files, "--sentinel", config=config) as sentinel:
            yield primary, replica, sentinel
