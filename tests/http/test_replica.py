import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamlin as sl
from streamlin.connectors.http import ServerSettings
from streamlin.connectors.http.replica import Replica
from streamlin.connectors.http.server import Server
from streamlin.connectors.stream import UsageError
from streamlin.errors import StateError
from tests.cli.command import COMMAND
from tests.http.support import client_of, command, events, scrape, trained
from tests.kafka.cluster import wait_until


def version(number):
    return trained(n=100, labels=("no", f"yes {number}")).model


def answer(client):
    return client.post("/predict", json={"a": 5, "b": 5}).raise_for_status().json()["prediction"]


def test_serve_swaps_in_each_version_with_no_failed_request(tmp_path):
    path, done = tmp_path / "orders.model", threading.Event()
    sl.save(version(0), path)
    with command(tmp_path, "serve", path) as (process, client), ThreadPoolExecutor(2) as pool:

        def ask_until_done():
            answers = [answer(client)]
            while not done.is_set():
                answers.append(answer(client))
            return answers

        askers = [pool.submit(ask_until_done) for _ in range(2)]
        try:
            for number in range(1, 6):
                sl.save(version(number), path)
                wait_until(lambda number=number: answer(client) == f"yes {number}")
        finally:
            done.set()
        for asker in askers:
            assert asker.result() == sorted(asker.result())
        assert scrape(client)("replica_loads_total", model="orders") == 6
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0


def test_a_damaged_or_missing_version_leaves_the_last_good_one(tmp_path, caplog):
    path = tmp_path / "model"
    sl.save(version(1), path)
    replica = Replica(path)
    with Server(ServerSettings("127.0.0.1:0"), replica) as server, client_of(server.url) as client:
        path.write_bytes(path.read_bytes()[:-9])
        replica.follow()
        replica.follow()
        path.unlink()
        replica.follow()
        assert answer(client) == "yes 1"
        assert scrape(client)("replica_load_failures_total") == 1
        assert str(path) in caplog.text
        sl.save(version(2), path)
        replica.follow()
        assert answer(client) == "yes 2"


def test_it_waits_for_and_follows_the_state_of_a_running_engine(tmp_path):
    replica = Replica(tmp_path)
    with Server(ServerSettings("127.0.0.1:0"), replica) as server, client_of(server.url) as client:
        assert client.get("/readyz").status_code == 503
        assert client.post("/predict", json={}).status_code == 503
        with trained(state=tmp_path, checkpoint_every=None) as engine:
            for learned in 500, 501:
                engine.checkpoint()
                replica.follow()
                assert scrape(client)("replica_learned") == learned
                engine.learn_one({"a": 1}, True)
        assert client.get("/readyz").status_code == 200
        assert answer(client) is True


def test_it_takes_messages_apart_as_the_run_did(tmp_path):
    lines = (json.dumps({"after": x | {"y": y}}) for x, y in events(300))
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    run = ["run", "in.jsonl", "--target", "y", "--features", "after", "--save", "model"]
    subprocess.run([*COMMAND, *run], cwd=tmp_path, check=True)
    with command(tmp_path, "serve", "model") as (_, client):
        answers = client.post(
            "/predict", json=[{"after": {"a": a, "b": a}} for a in (2, -2)]
        ).json()
    assert [answer["prediction"] for answer in answers] == [True, False]


def test_it_does_not_start_on_a_missing_or_damaged_model(tmp_path):
    with pytest.raises(UsageError, match="no model file"):
        Replica(tmp_path / "model")
    (tmp_path / "model").write_text("not a model")
    with pytest.raises(StateError, match="model"):
        Replica(tmp_path / "model")
