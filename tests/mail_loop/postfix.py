"""A real Postfix on loopback, which delivers example.org's mail by LMTP and refuses all other."""

import shutil
import smtplib
import subprocess
import tempfile

from deploy.local.deployment import eventually
from deploy.local.processes import HOST, Server, is_free, program

_MAIN = """\
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = /dev/stdout
myhostname = mx.example.org
inet_interfaces = {host}
inet_protocols = ipv4
mydestination =
alias_maps =
alias_database =
default_transport = error
relay_transport = error
smtpd_peername_lookup = no
smtpd_relay_restrictions = reject_unauth_destination
smtpd_authorized_xclient_hosts = {host}
smtpd_sasl_auth_enable = yes
smtpd_sasl_type = dovecot
smtpd_sasl_path = inet:{host}:{auth_port}
virtual_mailbox_domains = example.org
virtual_transport = lmtp:inet:[{host}]:{lmtp_port}
lmtp_host_lookup = native
"""
_MASTER = """\
{host}:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
error unix - - n - - error
retry unix - - n - - error
proxymap unix - - n - - proxymap
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix(Server):
    """It needs root. `config` is added to main.cf."""

    marker = "master"
    ready_lines = (b"daemon started",)

    def __init__(self, config, lmtp_port, auth_port):
        super().__init__(tempfile.mkdtemp(prefix="hamstream-postfix-"))
        self.port = self.port_for("smtp")
        values = {"folder": self.folder, "host": HOST, "port": self.port}
        main = _MAIN.format(**values, lmtp_port=lmtp_port, auth_port=auth_port)
        self.folder.chmod(0o755)
        for name in "queue", "etc":
            (self.folder / name).mkdir()
        (self.folder / "etc/main.cf").write_text(main + config)
        (self.folder / "etc/master.cf").write_text(_MASTER.format(**values))

    def command(self):
        options = "-c", str(self.folder / "etc")
        subprocess.run([program("postfix"), *options, "check"], check=True)
        asking = [program("postconf"), *options, "-h", "daemon_directory"]
        return [
            f"{subprocess.check_output(asking, text=True).strip()}/master",
            *options,
            "-s",
            "-d",
        ]

    def send(self, raw, recipient, login=None):
        """From a host on the internet, as far as Postfix and the milter can tell."""
        with smtplib.SMTP(HOST, self.port, "relay.example.net", timeout=60) as smtp:
            smtp.ehlo()
            assert smtp.docmd("XCLIENT", "NAME=relay.example.net ADDR=192.0.2.7")[0] == 220
            smtp.ehlo()
            if login:
                smtp.login(*login)
            smtp.sendmail("sender@example.net", [recipient], raw)

    def __exit__(self, *error):
        super().__exit__(*error)
        eventually(lambda: is_free(self.port))
        shutil.rmtree(self.folder)
