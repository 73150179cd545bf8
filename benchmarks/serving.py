"""POST /predict on `streamlin serve`, against river behind FastAPI, over one connection."""

import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import streamlin as sl
from benchmarks.harness import best_of, print_table

FIELDS = 30
STARTING_SECONDS = 60


def events(n: int) -> list[dict[str, float]]:
    rng = random.Random(0)
    return [{f"x{number}": rng.gauss(0, 1) for number in range(FIELDS)} for _ in range(n)]


def trained(model: Any) -> Any:
    for x in events(1000):
        model.learn_one(x, x["x0"] > x["x1"])
    return model


def river_app() -> Any:
    """The service that a river user would write, given the same server and HTTP parser."""
    from fastapi import FastAPI
    from river import linear_model, preprocessing

    app = FastAPI()
    model = trained(preprocessing.StandardScaler() | linear_model.LogisticRegression())

    def answer(x: dict[str, float]) -> dict[str, Any]:
        chances = model.predict_proba_one(x)
        return {"prediction": max(chances, key=chances.get), "probabilities": chances}

    @app.post("/predict")
    async def predict(posted: dict[str, float] | list[dict[str, float]]) -> Any:
        return list(map(answer, posted)) if isinstance(posted, list) else answer(posted)

    return app


@contextmanager
def started(*arguments: str) -> Iterator[int]:
    """Run a Python module whose last argument is to end in a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [sys.executable, "-m", *arguments[:-1], f"{arguments[-1]}{port}"]
    with subprocess.Popen(line) as process:
        try:
            for _ in range(STARTING_SECONDS * 10):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def requests(port: int, route: str, posted: Any, count: int) -> Callable[[], None]:
    """A client that does next to nothing, so that the time is the server's."""
    body = json.dumps(posted)
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    request = f"{route} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()

    def send() -> None:
        with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as reply:
            for _ in range(count):
                link.sendall(request)
                if b" 200 " not in (status := reply.readline()):
                    raise RuntimeError(status)
                while (header := reply.readline()).strip():
                    if header.startswith(b"content-length:"):
                        length = int(header.partition(b":")[2])
                reply.read(length)

    return send


def rows(ours: int, theirs: int) -> Iterator[list[object]]:
    for size, count in (1, 2000), (100, 100), (1000, 10):
        posted = events(size) if size > 1 else events(1)[0]
        seconds = best_of(
            requests(ours, "POST /predict", posted, count),
            requests(theirs, "POST /predict", posted, count),
            requests(ours, "GET /healthz", posted, count),
        )
        us, peer, floor = (total / count * 1e6 for total in seconds)
        yield [f"{size:,}", us, peer, peer / us, floor]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        sl.save(trained(sl.LogisticRegression()), path)
        serve = "streamlin.connectors.cli", "serve", str(path), "--log-level=error"
        uvicorn = "uvicorn", "--factory", "benchmarks.serving:river_app", "--log-level=error"
        with started(*serve, "--listen=127.0.0.1:") as ours, started(*uvicorn, "--port=") as theirs:
            header = ["Events a request", "streamlin, µs", "river and FastAPI, µs", "ratio"]
            print_table([*header, "floor: the body sent and ignored, µs"], rows(ours, theirs))


if __name__ == "__main__":
    main()
