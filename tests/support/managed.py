"""A real broker that refuses topic settings as managed Kafka does."""

from deploy.local.kafka_jars import kafka_jars, run
from deploy.local.processes import program
from deploy.local.servers import Kafka

# Confluent Cloud's limits, and also MSK Serverless's for names that start with "fixed".
POLICY = """
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

public class Limits implements CreateTopicPolicy {
    public void configure(Map<String, ?> configs) {}

    public void close() {}

    public void validate(RequestMetadata topic) {
        cap(topic, "max.message.bytes", 8388608L);
        cap(topic, "delete.retention.ms", 60566400000L);
        if (topic.topic().startsWith("fixed")) {
            cap(topic, "delete.retention.ms", -1);
            cap(topic, "min.insync.replicas", -1);
            cap(topic, "max.compaction.lag.ms", -1);
        }
        if (topic.topic().startsWith("uncompacted") && topic.configs().containsValue("compact")) {
            throw new PolicyViolationException("no compaction here");
        }
    }

    void cap(RequestMetadata topic, String key, long most) {
        if (Long.parseLong(topic.configs().getOrDefault(key, "-1")) > most) {
            throw new PolicyViolationException("not allowed");
        }
    }
}
"""


class ManagedKafka(Kafka):
    def __init__(self, folder):
        super().__init__(folder, {"create.topic.policy.class.name": "Limits"})

    def command(self):
        (self.folder / "Limits.java").write_text(POLICY)
        compiler = program("java"), "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"
        run([*compiler, "-cp", self._jars(), "-d", "plugins", "Limits.java"], cwd=self.folder)
        return super().command()

    @staticmethod
    def _jars():
        return ":".join(map(str, kafka_jars().glob("kafka-clients*.jar")))
