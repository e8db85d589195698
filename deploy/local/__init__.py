"""Tools to run hamstream locally: real Kafka and Redis servers, generated mail, and the demo."""
