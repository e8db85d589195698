"""Everything that talks to Kafka. The only importer of aiokafka."""
