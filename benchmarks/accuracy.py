"""Progressive error of AutoClassifier and AutoRegressor against river and Vowpal Wabbit."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.accuracy_peers import Auto, Forest, RiverPipeline, Wabbit
from benchmarks.accuracy_streams import Score, Stream, read_stream, validate
from benchmarks.harness import best_of, print_table

DELAY = 500
TIMED_EVENTS = 20_000
CONTENDERS = {"streamlin": Auto, "river": RiverPipeline, "vw": Wabbit}


@dataclass(frozen=True)
class Result:
    stream: Stream
    prompt: dict[str, Score]
    delayed: dict[str, Score]


def measure(stream: Stream, with_forest: bool) -> Result:
    prompt = {name: validate(make(stream), stream) for name, make in CONTENDERS.items()}
    delayed = {name: validate(make(stream), stream, DELAY) for name, make in CONTENDERS.items()}
    if with_forest:
        prompt["forest"] = validate(Forest(stream), stream)
    return Result(stream, prompt, delayed)


def ratio(scores: dict[str, Score]) -> float:
    return scores["streamlin"].error / min(scores["river"].error, scores["vw"].error)


def print_errors(title: str, by_stream: dict[str, dict[str, Score]]) -> None:
    names = list(next(iter(by_stream.values())))
    rows: list[list[object]] = [
        [stream, *(score.error for score in scores.values()), ratio(scores)]
        for stream, scores in by_stream.items()
    ]
    mean = geometric_mean(map(ratio, by_stream.values()))
    print_table([title, *names, "ratio"], [*rows, ["geometric mean", *[None] * len(names), mean]])


def print_log_losses(results: list[Result]) -> None:
    rows = [
        [result.stream.name, *(score.log_loss for score in result.prompt.values())]
        for result in results
        if result.stream.classes
    ]
    print_table(["log loss", *results[0].prompt], rows)


def time_stream(stream: Stream) -> tuple[float, float, float]:
    """Our microseconds for an event, river's, and our model's megabytes."""
    examples = list(zip(stream.events, stream.labels, strict=True))[:TIMED_EVENTS]

    def ours() -> int:
        model = Auto(stream).model
        for event, label in examples:
            model.predict_one(event)
            model.learn_one(event, label)
        return int(model.nbytes)

    def theirs() -> None:
        pipeline = RiverPipeline(stream)
        for event, label in examples:
            pipeline.predict(event)
            pipeline.learn(event, label)

    our_seconds, their_seconds = best_of(ours, theirs)
    return our_seconds / len(examples) * 1e6, their_seconds / len(examples) * 1e6, ours() / 1e6


def speed_rows(streams: list[Stream]) -> Iterator[list[object]]:
    ratios = []
    for stream in streams:
        ours, theirs, megabytes = time_stream(stream)
        ratios.append(theirs / ours)
        yield [stream.name, ours, theirs, ratios[-1], megabytes]
    yield ["geometric mean", None, None, geometric_mean(ratios), None]


def draw_curves(results: list[Result], path: Path) -> None:
    """Plot each learner's mean error so far, a panel for each stream."""
    from matplotlib.figure import Figure

    lines = -(-len(results) // 5)
    figure = Figure(figsize=(15, 3 * lines), layout="constrained")
    for index, result in enumerate(results, 1):
        axes = figure.add_subplot(lines, 5, index)
        events = np.arange(1, len(result.stream.events) + 1)
        settled = events > len(events) / 100
        for name, score in result.prompt.items():
            width = 2.5 if name == "streamlin" else 1.2
            means = score.errors.cumsum() / events
            axes.plot(events[settled], means[settled], label=name, linewidth=width)
        # A peer that diverges runs off the top.
        top = 2 * min(result.prompt[name].error for name in ("river", "vw"))
        label = "error so far" if result.stream.classes else "mean absolute error so far"
        axes.set(title=result.stream.name, xlabel="events", ylabel=label, ylim=(0, top))
        axes.locator_params(axis="x", nbins=4)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("../shared/data/streams"),
        help="CSV files, gzipped or not, each with a header and the label last",
    )
    parser.add_argument("--forest", action="store_true", help="also run river's slow forest")
    parser.add_argument("--curves", type=Path, metavar="PNG", help="draw the error curves")
    parser.add_argument("--only", choices=["error", "speed"], help="print only these tables")
    options = parser.parse_args()
    streams = [read_stream(path) for path in sorted(options.folder.glob("*.csv*"))]
    if not streams:
        parser.error(f"no CSV files in {options.folder}")

    if options.only != "speed":
        results = [measure(stream, options.forest) for stream in streams]
        print_errors("error", {result.stream.name: result.prompt for result in results})
        late = {result.stream.name: result.delayed for result in results}
        print_errors(f"error, labels {DELAY} events late", late)
        print_log_losses(results)
        if options.curves:
            draw_curves(results, options.curves)
    if options.only != "error":
        header = ["predict and learn", "streamlin, µs", "river, µs", "times as fast", "model, MB"]
        print_table(header, speed_rows(streams))


if __name__ == "__main__":
    main()
