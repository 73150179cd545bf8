from tests.kafka.fixtures import any_kafka, client, kafka  # noqa: F401
