import json
import os
import subprocess
import sys

import httpx2

import streamlin as sl
from tests.deploy.support import ROOT
from tests.http.support import client_of, events, scrape
from tests.kafka.broker import free_port
from tests.kafka.cluster import wait_until

EXAMPLES = ROOT / "examples"


def test_the_handler_learns_predicts_skips_and_resumes(tmp_path):
    def handle(orders):
        line = [sys.executable, EXAMPLES / "handler.py", tmp_path]
        text = "\n".join(map(json.dumps, orders))
        done = subprocess.run(line, input=text, capture_output=True, text=True, check=True)
        return list(map(json.loads, done.stdout.splitlines())), done.stderr

    handle(x | {"returned": y} for x, y in events(500))
    (answer, summary), errors = handle([{"a": 2, "b": 2}, {"a": float("inf"), "returned": True}])
    assert answer == {"will_be_returned": True}
    assert (summary["learned"], summary["rejected"]) == (500, 1)
    assert errors.startswith("skipped:")


def test_the_service_learns_from_late_outcomes_and_saves_on_shutdown(tmp_path):
    port = free_port()
    line = [
        sys.executable,
        "-m",
        "uvicorn",
        "--app-dir",
        EXAMPLES,
        "--port",
        str(port),
        "service:app",
    ]

    def is_up():
        assert process.poll() is None
        try:
            return client.get("/metrics").is_success
        except httpx2.ConnectError:
            return False

    with (
        subprocess.Popen(line, env=os.environ | {"RETURNS_STATE": str(tmp_path)}) as process,
        client_of(f"http://127.0.0.1:{port}") as client,
    ):
        try:
            wait_until(is_up)
            for number, (x, y) in enumerate(events(100)):
                client.post(f"/orders/{number}", json=x).raise_for_status()
                client.post(f"/orders/{number}/outcome", params={"returned": y}).raise_for_status()
            answer = client.post("/orders/new", json={"a": 2, "b": 2}).json()
            value = scrape(client)
        finally:
            process.terminate()
    assert answer == {"will_be_returned": True}
    assert (value("examples_total", model="returns"), value("events_pending")) == (100, 1)
    assert sl.load(tmp_path).n_learned == 100
