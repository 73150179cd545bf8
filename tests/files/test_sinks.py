import csv
import json
from pathlib import Path

import pytest

from streamlin.connectors.files import open_sink
from streamlin.connectors.stream import RunError, UsageError


def started(path, position=None):
    sink = open_sink(str(path))
    sink.start(position)
    return sink


def written(path, records):
    sink = started(path)
    sink.write(records)
    position = sink.confirm()
    sink.close()
    return position


def csv_rows(path, separator=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.tsv"])
@pytest.mark.parametrize("confirmed", [0, 3, 900])
def test_resuming_drops_what_no_checkpoint_covers(tmp_path, name, confirmed):
    records = [{"offset": i, "prediction": "é"} for i in range(1000)]
    written(tmp_path / f"whole-{name}", records)
    sink = started(tmp_path / name)
    sink.write(records[:confirmed])
    position = json.loads(json.dumps(sink.confirm()))
    sink.write([{"offset": -1, "prediction": "lost"}] * 2000)
    sink.close()
    sink = started(tmp_path / name, position)
    sink.write(records[confirmed:])
    sink.close()
    assert (tmp_path / name).read_bytes() == (tmp_path / f"whole-{name}").read_bytes()


@pytest.mark.parametrize("other", [b"short", b"somebody else's file " * 10])
def test_resuming_leaves_another_file_alone(tmp_path, other):
    path = tmp_path / "out.jsonl"
    position = written(path, [{"offset": 1}])
    path.write_bytes(other)
    with pytest.raises(UsageError, match="move it away"):
        started(path, position)
    assert path.read_bytes() == other


@pytest.mark.parametrize("rotate", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_rotated_file_starts_anew(tmp_path, rotate):
    path = tmp_path / "out.csv"
    position = written(path, [{"offset": 1}])
    rotate(path)
    sink = started(path, position)
    sink.write([{"offset": 2}])
    sink.close()
    assert csv_rows(path) == [["offset"], ["2"]]


def test_resuming_a_table_with_other_columns_is_refused(tmp_path):
    path = tmp_path / "out.csv"
    sink = started(path, written(path, [{"offset": 1}]))
    with pytest.raises(UsageError, match="has other columns"):
        sink.write([{"id": "a", "offset": 2}])
    sink.close()
    assert csv_rows(path) == [["offset"], ["1"]]


def test_a_run_that_fails_at_its_start_leaves_the_old_output(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text("old\n")
    started(path).close()
    assert path.read_text() == "old\n"
    written(path, [])
    assert path.read_text() == ""


FORMULAS = [
    "=1+1",
    "+A1",
    "-1+A1",
    "@SUM(A1)",
    " =A1",
    "\t=A1",
    "\r=A1",
    "\uff1dA1",
    "a;=A1",
    'a\n"=1',
]


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_is_a_formula_whatever_the_spreadsheet_splits_on(tmp_path, separator):
    path = tmp_path / "out.csv"
    written(
        path, [{"id": 1, "prediction": text, "probabilities": {text: 1.0}} for text in FORMULAS]
    )
    cells = [cell.strip() for row in csv_rows(path, separator) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "\uff1d"))]
    assert [json.loads(row[2]) for row in csv_rows(path)[1:]] == [{text: 1} for text in FORMULAS]


def test_ordinary_values_are_left_alone(tmp_path):
    values = [-1.5, "-1", "+1", "<=50K", "a-b", 'say "hi", go', None, True, "\ud800"]
    written(tmp_path / "out.csv", [{"n": 0, "value": value} for value in values])
    expected = ["-1.5", "-1", "+1", "<=50K", "a-b", 'say "hi", go', "", "true", "\\ud800"]
    assert [row[1] for row in csv_rows(tmp_path / "out.csv")[1:]] == expected


def test_standard_output_gets_each_record_at_once(capfd):
    sink = started("-")
    sink.write([{"prediction": "a"}])
    assert capfd.readouterr().out == '{"prediction":"a"}\n'
    assert sink.confirm() is None


def test_failures_name_the_file(tmp_path):
    with pytest.raises(UsageError, match=r"cannot write .*No such file"):
        started(tmp_path / "gone" / "out.csv")
    with pytest.raises(UsageError, match="uncompressed"):
        open_sink("out.csv.gz")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_stops_the_run():
    with pytest.raises(RunError, match="No space left"):
        started("/dev/full").write([{"offset": 1}])
