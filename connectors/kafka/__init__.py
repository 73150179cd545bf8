"""Kafka topics as a source of events and a sink for results, through either of two clients.

Importing this package loads no client library, and nothing connects before `start` or `recover`.
"""

from streamlin.connectors.kafka.settings import KafkaSettings, is_kafka, parse_address
from streamlin.connectors.kafka.sink import KafkaSink as open_sink
from streamlin.connectors.kafka.source import KafkaSource as open_source
from streamlin.connectors.kafka.transaction import KafkaTransaction as open_transaction

__all__ = [
    "KafkaSettings",
    "is_kafka",
    "open_sink",
    "open_source",
    "open_transaction",
    "parse_address",
]
