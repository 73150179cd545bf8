"""A slow join that looks through everything for each message, and random streams to try it on."""

from collections import Counter
from dataclasses import dataclass

COUNTS = (
    *("events", "learned", "pending", "held", "early", "joined", "defaulted", "expired"),
    *("duplicate", "duplicate_labels", "late", "unmatched", "labels"),
)


@dataclass
class Message:
    time: float
    id: str
    x: dict | None = None
    y: object = None


@dataclass
class Waiting:
    message: Message
    prediction: object
    label: object = None
    over: bool = False


def random_messages(rng, count, wait, classes, per_wait=8):
    """In time order: labels early, timely, late, repeated or absent, and ids that come back."""
    messages, time = [], 1000.0
    for _ in range(count):
        time += rng.expovariate(per_wait / wait)
        id = f"id{rng.randrange(count)}"
        x = {"a": rng.gauss(0, 1), "kind": rng.choice("pqr")}
        if rng.random() < 0.9:
            messages.append(Message(time, id, x))
        if rng.random() < 0.15:
            messages.append(Message(time + rng.uniform(0, 1.3) * wait, id, x))
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            delay = rng.choice([rng.uniform(0, 1), rng.uniform(-1.3, 2.5)]) * wait
            messages.append(Message(time + delay, id, y=rng.choice(classes)))
    return sorted(messages, key=lambda message: message.time)


class BruteForce:
    def __init__(self, model, wait, default):
        self.model, self.wait, self.default = model, wait, default
        if default is not None:
            model.expect([default])
        self.events, self.early = [], []
        self.tally = Counter()
        self.predictions, self.scored, self.delays = [], [], []

    def take(self, message):
        self.pass_time(message.time)
        self.tally["labels" if message.x is None else "events"] += 1
        (self.take_label if message.x is None else self.take_event)(message)

    def pass_time(self, now):
        for event in self.events:
            if not event.over and event.message.time + self.wait < now:
                event.over = True
                if event.label is None:
                    self.tally["expired" if self.default is None else "defaulted"] += 1
                if self.default is not None:
                    self.learn(event, self.default if event.label is None else event.label)
        waiting = [label for label in self.early if label.time + self.wait >= now]
        self.tally["unmatched"] += len(self.early) - len(waiting)
        self.early = waiting

    def events_within(self, message, span):
        same = (event for event in self.events if event.message.id == message.id)
        return [event for event in same if message.time - event.message.time <= span]

    def take_event(self, message):
        if self.events_within(message, self.wait):
            self.tally["duplicate"] += 1
            return
        event = Waiting(message, self.model.predict_one(message.x))
        self.events.append(event)
        self.predictions.append((message.id, event.prediction))
        for label in self.early:
            if label.id == message.id:
                self.early.remove(label)
                self.join(event, label)
                break

    def take_label(self, message):
        timely = self.events_within(message, self.wait)
        recent = self.events_within(message, 2 * self.wait)
        if timely and timely[-1].label is None:
            self.join(timely[-1], message)
        elif timely or any(label.id == message.id for label in self.early):
            self.tally.update(["duplicate", "duplicate_labels"])
        elif recent:
            labelled = recent[-1].label is not None
            self.tally.update(["duplicate", "duplicate_labels"] if labelled else ["late"])
        else:
            self.early.append(message)

    def join(self, event, label):
        event.label = label.y
        self.tally["joined"] += 1
        self.delays.append(max(label.time - event.message.time, 0))
        if self.default is None:
            self.learn(event, label.y)

    def learn(self, event, y):
        self.tally["learned"] += 1
        self.scored.append((y, event.prediction))
        self.model.learn_one(event.message.x, y)

    def counts(self):
        waiting = [event for event in self.events if not event.over]
        labelled = sum(event.label is not None for event in waiting)
        gauges = {
            "pending": len(waiting) - labelled,
            "held": 0 if self.default is None else labelled,
            "early": len(self.early),
        }
        return {name: self.tally[name] for name in COUNTS} | gauges


def counts_of(summary):
    return {name: summary[name] for name in COUNTS}


def assert_all_accounted_for(summary):
    s = summary
    repeated = s["duplicate"] - s["duplicate_labels"]
    rejected = s["rejected"] - s["rejected_labels"]
    settled = s["joined"] + s["defaulted"] + s["expired"]
    assert s["events"] == s["pending"] + settled + repeated + rejected
    unused = s["duplicate_labels"] + s["late"] + s["unmatched"] + s["rejected_labels"]
    assert s["labels"] == s["joined"] + s["early"] + unused
    assert s["learned"] == s["joined"] + s["defaulted"] - s["held"] - s["unlearned"]
