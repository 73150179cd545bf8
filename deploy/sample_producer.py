"""Send made-up orders to a topic, with a change in what gets returned every few minutes."""

import argparse
import itertools
import json
import random
import time
from typing import Any

from kafka import KafkaProducer

CATEGORIES = ["shoes", "dresses", "books", "toys", "phones", "garden"]


def order(rng: random.Random, season: int) -> dict[str, Any]:
    category = rng.choice(CATEGORIES)
    discount = rng.choice([0, 0, 0.1, 0.3, 0.5])
    earlier_returns = int(rng.expovariate(0.7))
    disliked = CATEGORIES[2 * season % len(CATEGORIES) :][:2]
    urge = 5 * (category in disliked) + 0.8 * earlier_returns - 4 * discount + rng.gauss(-2.5, 1)
    return {
        "category": category,
        "price": round(rng.lognormvariate(3.5, 0.8), 2),
        "discount": discount,
        "customer": {"earlier_returns": earlier_returns, "country": rng.choice(["DE", "FR", "PL"])},
        "returned": urge > 0,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker", help="HOST:PORT")
    parser.add_argument("topic")
    parser.add_argument("--rate", type=int, default=200, help="orders a second")
    parser.add_argument("--season", type=int, default=60_000, help="orders between changes")
    options = parser.parse_args()

    producer = KafkaProducer(bootstrap_servers=options.broker, linger_ms=20)
    rng, started = random.Random(), time.monotonic()
    for sent in itertools.count():
        producer.send(options.topic, json.dumps(order(rng, sent // options.season)).encode())
        time.sleep(max(started + sent / options.rate - time.monotonic(), 0))


if __name__ == "__main__":
    main()
