"""A real Dovecot on loopback. It starts in the same way for root and for an ordinary user."""

import grp
import imaplib
import os
import pwd
import shutil
import ssl
import tempfile

from deploy.local.processes import HOST, Server, program
from tests.support.secure import PASSWORD, Certificates

_CONFIG = """\
base_dir = {folder}/run
state_dir = {folder}/run
log_path = /dev/stderr
listen = {host}
protocols = imap
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
first_valid_gid = 0
mail_location = maildir:~/Maildir
mail_fsync = never
auth_failure_delay = 0
auth_username_chars =
ssl_cert = <{certificate}
ssl_key = <{certificate}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/home/%u
}}
namespace inbox {{
  inbox = yes
  separator = /
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot(Server):
    """Use it in a `with` block. Any user name logs in with `password`, and has a Maildir.

    `config` is added to the configuration, where it overrides ours. It may be set until the start,
    so it can name `folder` and `port_for("lmtp")`. Dovecot will not handle mail as root, so for
    root it does that as `nobody`, who cannot enter pytest's folders. Hence the server has a folder
    of its own, which is removed at the end of the block.
    """

    marker = "dovecot"
    ready_lines = (b"starting up",)

    def __init__(self, config="", password=PASSWORD):
        super().__init__(tempfile.mkdtemp(prefix="hamstream-dovecot-"))
        self.config, self.password = config, password
        self.user = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        self.certificates = Certificates(self.folder / "certificates").write()
        self.port, self.tls_port = self.port_for("imap"), self.port_for("imaps")
        self.folder.chmod(0o755)
        (self.folder / "home").mkdir()
        os.chown(self.folder / "home", self.user.pw_uid, self.user.pw_gid)

    def command(self):
        ours = _CONFIG.format(
            folder=self.folder,
            host=HOST,
            user=self.user.pw_name,
            group=grp.getgrgid(self.user.pw_gid).gr_name,
            certificate=self.certificates.server,
            password=self.password,
            port=self.port,
            tls_port=self.tls_port,
        )
        (self.folder / "dovecot.conf").write_text(f"{ours}{self.config}\n")
        # An ordinary user's PATH lacks /usr/sbin.
        dovecot = shutil.which("dovecot", path="/usr/sbin") or program("dovecot")
        return [dovecot, "-F", "-c", str(self.folder / "dovecot.conf")]

    def maildir(self, user):
        return self.folder / "home" / user / "Maildir"

    def client(self, user):
        """An imaplib connection that is logged in."""
        context = ssl.create_default_context(cafile=self.certificates.ca)
        client = imaplib.IMAP4_SSL(HOST, self.tls_port, ssl_context=context, timeout=30)
        client.authenticate("PLAIN", lambda _: f"\0{user}\0{self.password}".encode())
        return client

    def __exit__(self, *error):
        super().__exit__(*error)
        shutil.rmtree(self.folder)
