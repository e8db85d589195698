# Runs at delivery, before the user's own script. Filing a mail here is no report.
require ["fileinto", "index", "mailbox"];

# The milter's marks come first. While it is down, a mail may have another filter's flag.
if allof (header :index 1 :is "X-Spam-Flag" "YES", exists "X-Hamstream-Verdict") {
  fileinto :create "Junk";
  stop;
}
