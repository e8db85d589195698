# Runs when a user moves or copies a mail into Junk, or from there to the inbox.
require ["copy", "environment", "imapsieve", "variables", "vnd.dovecot.pipe"];

if environment :matches "imap.user" "*" {
  set "user" "${1}";
}

if environment :is "imap.mailbox" "Junk" {
  pipe :copy "spool-report" ["spam", "${user}"];
} elsif environment :is "imap.mailbox" "INBOX" {
  # Only the inbox surely means good mail. Any other folder may be a bin or a quarantine.
  pipe :copy "spool-report" ["ham", "${user}"];
}
