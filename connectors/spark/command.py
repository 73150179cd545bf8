"""The job that `spark-submit` runs: `streamlin run` on Kafka topics, across a cluster."""

import logging
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import click
from pyspark.sql import SparkSession

from streamlin.connectors.cli import options, places
from streamlin.connectors.cli.driver import json_line
from streamlin.connectors.cli.models import choose_models
from streamlin.connectors.cli.options import USUAL_ADDRESS, duration, option
from streamlin.connectors.cli.saved import read_model
from streamlin.connectors.cli.summary import score_lines
from streamlin.connectors.http import listen
from streamlin.connectors.kafka import parse_address
from streamlin.connectors.run.fields import Fields
from streamlin.connectors.spark import topics
from streamlin.connectors.spark.driver import SparkRun
from streamlin.connectors.stream import UsageError

log = logging.getLogger(__name__)

POSITIVE = click.IntRange(1)
# The options of `streamlin run` that mean the same here.
SHARED = (
    *("source", "target", "features", "ignore", "id", "categorical", "weight", "task", "model"),
    *("multiclass", "challenger", "init", "rejects", "accept_rejects", "accept_missing_fields"),
    *("keep_checkpoints", "kafka", "client", "start", "stop_at_end", "accept_data_loss"),
    *("unignore", "json", "config", "log_level"),
)


@click.command()
@option("--state", "DIR", "Keep checkpoints here, on the driver.", required=True)
@option("--save", "FILE", "Write the model here after every batch.")
@option("--batch-size", "N", "The most messages in a batch.", type=POSITIVE, default=2_000_000)
@option("--partitions", "N", "Cut a batch into at least this many tasks.", type=POSITIVE)
@duration("--every", "The least time from one batch to the next.", default="1s")
@options.http(USUAL_ADDRESS)
def spark(**given: Any) -> None:
    """Learn from Kafka topics on Spark's executors, merging their models after every batch.

    SOURCE is kafka://host:port/topic.
    """
    _learn(SimpleNamespace(group=None, schema_registry=None, **given))


def add_to(group: click.Group) -> None:
    spark.params[:0] = [each for each in group.commands["run"].params if each.name in SHARED]
    group.add_command(spark)


def _learn(given: SimpleNamespace) -> None:
    if given.target is None:
        raise UsageError("--target must name the field to predict")
    read = [*given.source, *filter(None, [given.config.path])]
    places.check_destinations({"--rejects": given.rejects, "--save": given.save}, read)
    source = topics.source_options(given.source, places.kafka_settings(given))
    source["maxOffsetsPerTrigger"] = str(given.batch_size)
    if given.partitions:
        source["minPartitions"] = str(given.partitions)
    with ExitStack() as stack:
        run = stack.enter_context(_open_run(given))
        if given.listen != "off":
            server = listen(
                places.server_settings(given, given.listen or USUAL_ADDRESS),
                run.engine,
                lambda: topics.lag_of(run.query),
                lambda event: run.fields.features_of(event),
            )
            url = stack.enter_context(server).url
            log.info("Status page at %s/ and metrics at %s/metrics", url, url)
        session = SparkSession.builder.appName(f"streamlin {run.engine.name}").getOrCreate()
        session.sparkContext.setLogLevel("WARN")
        every = {"processingTime": f"{round(given.every * 1000)} milliseconds"}
        trigger: dict[str, Any] = {"availableNow": True} if given.stop_at_end else every
        run.start(topics.read_topics(session, source), **trigger).wait()
        summary = run.engine.summary()
    counts = ", ".join(f"{summary[key]:,} {key}" for key in ("events", "learned", "rejected"))
    lines = [counts, "", *score_lines(summary)] if summary["scored"] else [counts]
    click.echo(json_line(summary) if given.json else "\n".join(lines))


def _open_run(given: SimpleNamespace) -> SparkRun:
    given.categorical = list(map(Fields(features=given.features).within, given.categorical))
    initial, tree = read_model(given.init) if given.init else (None, {})
    (name, model), *challengers = choose_models(given, initial).items()
    same = (
        *("features", "ignore", "unignore", "weight", "id", "categorical", "save"),
        *("accept_rejects", "accept_missing_fields", "accept_data_loss"),
    )
    return SparkRun(
        model,
        given.target,
        given.state,
        name=name,
        challengers=dict(challengers),
        keep=given.keep_checkpoints,
        rejects=places.open_sink(given.rejects, given),
        earlier=Fields.saved_in(tree),
        identity={"source": {"topics": list(parse_address(given.source).topics)}},
        **{key: getattr(given, key) for key in same},
    )
