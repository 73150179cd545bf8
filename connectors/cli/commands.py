"""The commands and their options. Each imports its work when called, so `--help` stays quick."""

import logging
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
from click.core import ParameterSource

from streamlin.connectors.cli import options
from streamlin.connectors.cli.options import USUAL_ADDRESS, duration, option

log = logging.getLogger(__name__)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="streamlin")
def streamlin() -> None:
    """Learn from a stream, one event at a time, and watch the error as it goes.

    Every option can also be a key in the --config file, or a variable such as STREAMLIN_TARGET.
    """


@streamlin.command()
@duration("--duration", "How long the replay takes.", default="20s")
@options.together(options.http(f"{USUAL_ADDRESS}, or any free port"), options.as_json)
@options.common
def demo(**given: Any) -> None:
    """Watch two models learn a real data set. Needs no broker."""
    from streamlin.connectors.cli.demo import run_demo

    run_demo(SimpleNamespace(**given))


@streamlin.command()
@options.together(options.sources, options.fields, options.learning, options.late_labels)
@options.together(options.results, options.keeping, options.files, options.kafka)
@options.together(options.http(f"{USUAL_ADDRESS} for Kafka, else off"), options.as_json)
@options.common
def run(**given: Any) -> None:
    """Predict, score and learn each event of a file or topic.

    SOURCE is a file, - for standard input, or kafka://host:port/topic.

    \b
      streamlin run orders.csv --target returned --save orders.model
      streamlin run kafka://localhost:9092/orders --target returned
    """
    from streamlin.connectors.cli.learn import learn

    # The one on the command line overrules the other in a variable or the file.
    origin = click.get_current_context().get_parameter_source
    typed = [key for key in ("state", "no_state") if origin(key) is ParameterSource.COMMANDLINE]
    if typed == ["state"]:
        given["no_state"] = False
    elif typed == ["no_state"]:
        given["state"] = given["checkpoint_every"] = None
    learn(SimpleNamespace(**given))


@streamlin.command()
@options.together(options.model_path, options.sources, options.fields, options.results)
@options.together(options.files, options.kafka, options.as_json)
@options.common
def predict(**given: Any) -> None:
    """Predict each event with a saved model, learning nothing.

    MODEL is a model file or a state directory. Predictions go to standard output, unless
    --output says otherwise. Fields are those of the run that made the model, unless given.
    """
    from streamlin.connectors.cli.predict import predict

    predict(SimpleNamespace(**given))


@streamlin.command()
@options.model_path
@option("--top", "N", "How many weights to show.", type=click.IntRange(0), default=20)
@options.together(options.as_json, options.common)
def inspect(**given: Any) -> None:
    """Show a saved model's classes, counts and heaviest weights.

    MODEL is a model file or a state directory.
    """
    from streamlin.connectors.cli.inspection import inspect

    inspect(SimpleNamespace(**given))


@streamlin.command()
@options.together(options.model_path, options.http(USUAL_ADDRESS), options.common)
def serve(**given: Any) -> None:
    """Answer POST /predict, following a model as it changes.

    MODEL is a model file or a state directory.
    """
    from streamlin.connectors.cli.predict import serve

    serve(SimpleNamespace(**given))


@streamlin.command()
@options.state_path
@option("--steps", "N", "How many checkpoints to go back.", type=click.IntRange(1), default=1)
@options.common
def rollback(state: str, steps: int, **_: Any) -> None:
    """Make the next run resume from an older checkpoint.

    STATE is the state directory of a run that has been stopped.
    """
    from streamlin.checkpoints import roll_back

    if not Path(state).is_dir():
        raise click.UsageError(f"{state} is not a state directory")
    log.info("The next run resumes from %s", roll_back(state, steps))
