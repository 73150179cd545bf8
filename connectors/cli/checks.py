"""Options that do not go together, refused before anything is opened."""

from pathlib import Path
from types import SimpleNamespace

from streamlin.connectors.cli import places, plot
from streamlin.connectors.kafka import is_kafka
from streamlin.connectors.stream import UsageError

LONGEST_TRANSACTION = 30.0  # half of the time after which Kafka aborts one


def check_run_options(given: SimpleNamespace) -> None:
    on_kafka = is_kafka(given.source[0])
    needs_wait = {
        "--labels": given.labels,
        "--default-label": given.default_label is not None,
        "--label-idle": given.label_idle,
    }
    keeps_state = given.state or (on_kafka and not given.no_state)
    topic_sinks = [place for place in (given.output, given.rejects) if place and is_kafka(place)]
    faults = {
        "--target must name the field to predict": (
            given.target is None and (on_kafka or given.wait)
        ),
        f"{given.target!r} is the target, so it cannot be the weight, id or time too": (
            given.target is not None and given.target in (given.weight, given.id, given.time)
        ),
        **{
            f"{option} needs --wait, such as --wait 30m": value and not given.wait
            for option, value in needs_wait.items()
        },
        "--wait needs --labels; if labels come among the events, name their source again": (
            given.wait and not given.labels
        ),
        "--labels names the events' own source or others, but not both": (
            set(given.labels) & set(given.source) and set(given.labels) - set(given.source)
        ),
        "--state and --no-state contradict each other": given.state and given.no_state,
        "--checkpoint-every needs --state": given.checkpoint_every and not keeps_state,
        "--exactly-once needs a state": given.exactly_once and not keeps_state,
        "--exactly-once needs a topic as --output or --rejects": (
            given.exactly_once and not topic_sinks
        ),
        f"--exactly-once needs a --checkpoint-every of at most {LONGEST_TRANSACTION:.0f}s": (
            given.exactly_once and (given.checkpoint_every or 0) > LONGEST_TRANSACTION
        ),
        f"--plot takes a file that ends in {', '.join(plot.SUFFIXES)}": (
            given.plot and Path(given.plot).suffix.lower() not in plot.SUFFIXES
        ),
    }
    for fault, present in faults.items():
        if present:
            raise UsageError(fault)
    read = [*given.source, *given.labels, *filter(None, [given.config.path])]
    written = {"--output": given.output, "--rejects": given.rejects, "--plot": given.plot}
    # A model may be trained further in place: it is replaced whole, and only after a good run.
    places.check_destinations(written | {"--save": given.save}, read)
    if given.init:
        places.check_destinations(written, [given.init])
