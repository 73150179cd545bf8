"""What a team would write instead: `python kafka_peers.py PEER ADDRESS TOPIC COUNT`.

Prints the events per second from the first message on. It imports nothing of streamlin, as Quix
Streams needs an environment of its own.
"""

import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import orjson
from prometheus_client import Counter
from river import linear_model, preprocessing


class Learner:
    def __init__(self) -> None:
        # Called in turn rather than through a Pipeline, which is slower.
        self.scaler: Any = preprocessing.StandardScaler()
        self.model = linear_model.LogisticRegression()
        self.examples = Counter("examples", "Examples scored.")
        self.mistakes = Counter("mistakes", "Wrong predictions.")
        self.count = 0
        self.began = 0.0

    def __call__(self, event: dict[str, Any]) -> None:
        self.began = self.began or time.perf_counter()
        label = event.pop("label")
        self.scaler.learn_one(event)
        scaled = self.scaler.transform_one(event)
        if self.model.predict_one(scaled) != label:
            self.mistakes.inc()
        self.model.learn_one(scaled, label)
        self.examples.inc()
        self.count += 1


def kafka_python(address: str, topic: str) -> Iterator[list[Any]]:
    from kafka import KafkaConsumer

    consumer = KafkaConsumer(
        topic, bootstrap_servers=address, auto_offset_reset="earliest", max_poll_records=2000
    )
    while True:
        yield [record.value for records in consumer.poll(100).values() for record in records]


def confluent(address: str, topic: str) -> Iterator[list[Any]]:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    settings = {"group.id": uuid.uuid4().hex, "fetch.queue.backoff.ms": 5}
    consumer = Consumer({"bootstrap.servers": address, **settings})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    while True:
        yield [message.value() for message in consumer.consume(2000, 0.1)]


POLLS: dict[str, Callable[[str, str], Iterator[list[Any]]]] = {
    "kafka-python": kafka_python,
    "confluent": confluent,
}


def main(peer: str, address: str, topic: str, count: int) -> None:
    learner = Learner()
    seconds = 0.0
    if peer == "quix":
        from quixstreams import Application

        def learn(event: dict[str, Any]) -> None:
            nonlocal seconds
            learner(event)
            if learner.count == count:
                seconds = time.perf_counter() - learner.began
                app.stop()

        with tempfile.TemporaryDirectory() as state:
            app = Application(
                address,
                consumer_group=uuid.uuid4().hex,
                auto_offset_reset="earliest",
                state_dir=state,
                loglevel="ERROR",
            )
            app.dataframe(app.topic(topic)).update(learn)
            app.run()
    else:
        for values in POLLS[peer](address, topic):
            for value in values:
                learner(orjson.loads(value))
            if learner.count >= count:
                count, seconds = learner.count, time.perf_counter() - learner.began
                break
    print(count / seconds)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
