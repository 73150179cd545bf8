"""`streamlin predict` and `streamlin serve`: answers from a saved model."""

import logging
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from streamlin.connectors.cli import places
from streamlin.connectors.cli.driver import drive
from streamlin.connectors.cli.models import name_of
from streamlin.connectors.cli.options import USUAL_ADDRESS
from streamlin.connectors.cli.saved import read_model
from streamlin.connectors.run.fields import Fields
from streamlin.connectors.run.loop import Run, RunSettings
from streamlin.engine import Engine

log = logging.getLogger(__name__)


def predict(given: SimpleNamespace) -> None:
    written = {"--output": given.output or "-", "--rejects": given.rejects}
    read = [given.model_path, *given.source, *filter(None, [given.config.path])]
    places.check_destinations(written, read)
    model, tree = read_model(given.model_path)
    saved = Fields.saved_in(tree)
    asked = Fields(given.target, id=given.id, features=given.features, ignore=given.ignore)
    fields = replace(
        saved,
        target=asked.target or saved.target,
        id=asked.id or saved.id,
        features=saved.features if asked.features is None else asked.features or None,
        ignore=(*asked.ignore, *saved.ignore),
        categorical=model.categorical or (),
    )
    settings = RunSettings(
        fields,
        learn=False,
        optional=tuple(fields.options().keys() - (asked.options().keys() - {asked.target})),
        accept_rejects=given.accept_rejects,
        accept_missing_fields=given.accept_missing_fields,
        replaces_files=places.any_has_content(written.values()),
    )
    source = places.open_source(given.source, replace(fields, target=asked.target), given)
    sinks = [places.open_sink(place, given) for place in written.values()]
    with Engine(model, name_of(model)) as engine, ExitStack() as stack:
        for part in filter(None, [source, *sinks]):
            stack.enter_context(closing(part))
        run = Run(engine, source, settings, sinks[0], sinks[1])
        run.start()
        drive(run, given.json, given.source, written.values())


def serve(given: SimpleNamespace) -> None:
    from streamlin.connectors.http import serve_replica

    settings = places.server_settings(given, given.listen or USUAL_ADDRESS)
    serve_replica(settings, Path(given.model_path), lambda url: log.info("Serving at %s/", url))
