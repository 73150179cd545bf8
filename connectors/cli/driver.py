"""Takes a run from its first event to its summary, under the eyes of a person or a supervisor."""

import gc
import json
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import click

from streamlin.connectors.cli.progress import showing_progress
from streamlin.connectors.cli.summary import describe
from streamlin.connectors.run.loop import Run

log = logging.getLogger(__name__)

SIGNALS = (signal.SIGINT, signal.SIGTERM)
ECHO_SECONDS = 0.5  # a wrapper may pass on the signal that its whole process group has had


def drive(
    run: Run,
    as_json: bool,
    read: Collection[str] = (),
    written: Collection[str | None] = (),
    finish: Callable[[], None] = lambda: None,
) -> None:
    """Run what has been started, call `finish`, and print the summary even if that fails."""
    # Batches of fresh dicts would set off a collection every few hundred events.
    gc.freeze()
    gc.set_threshold(100_000)
    began, events_before = time.perf_counter(), run.engine.summary()["events"]
    # Progress would be drawn over events that are being typed, or predictions that are shown.
    terminal_busy = ("-" in read and os.isatty(0)) or ("-" in written and os.isatty(1))
    with _stopping_on_signals() as stop:
        with nullcontext() if terminal_busy else showing_progress(run.engine, run.source):
            run.run(stop)
        seconds, summary = time.perf_counter() - began, run.engine.summary()
        if not run.source.finished:
            log.info("Stopped on request")
        try:
            finish()
        finally:
            lines = describe(run, summary, summary["events"] - events_before, seconds)
            click.echo(json_line(summary) if as_json else "\n".join(lines), err="-" in written)


def json_line(value: Any) -> str:
    return json.dumps(value)  # in ASCII, so that no class name can drive a terminal


@contextmanager
def _stopping_on_signals() -> Iterator[threading.Event]:
    """The first signal asks the run to stop after its batch; a second one does not wait."""
    stop = threading.Event()
    first_at = None

    def on_signal(*_: object) -> None:
        nonlocal first_at
        if first_at is None:
            first_at = time.monotonic()
            stop.set()
        elif time.monotonic() - first_at > ECHO_SECONDS:
            raise KeyboardInterrupt

    hangup = () if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else (signal.SIGHUP,)  # nohup
    before = {number: signal.signal(number, on_signal) for number in (*SIGNALS, *hangup)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
