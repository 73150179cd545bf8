"""Several files, resuming, and pipes."""

import gzip
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamlin.connectors.files import FileSettings, open_source, parquet_reader
from streamlin.connectors.stream import UsageError
from tests.files.reading import Reading, read


def csv_text(numbers):
    rows = (f'{i},"a\nb",{i % 2}\n' if i % 17 else f"bad {i}\n" for i in numbers)
    return "\ufeffTitle\nx,t,y\n" + "".join(rows)


TEXTS = {
    "data.csv": csv_text,
    "data.csv.gz": lambda numbers: gzip.compress(csv_text(numbers).encode()),
    "data.jsonl": lambda numbers: "\n".join(f'{{"x": {i}}}' if i % 17 else "bad" for i in numbers),
    "data.json": lambda numbers: json.dumps([{"x": i} if i % 17 else i for i in numbers], indent=1),
    "data.svm": lambda numbers: "".join(f"1 1:{i}\n" if i % 17 else "bad\n" for i in numbers),
}


def assert_resumes_anywhere(*paths):
    whole = read(*paths)
    assert len(whole.positions) > 5
    for rows, rejects, position in whole.positions:
        rest = read(*paths, position=json.loads(json.dumps(position)))
        assert (rest.rows, rest.lines) == (whole.rows[rows:], whole.lines[rows:])
        assert rest.rejects == whole.rejects[rejects:]


@pytest.mark.parametrize("name", TEXTS)
def test_resuming_gives_exactly_the_rest(write, small_blocks, name):
    files = [write(TEXTS[name](range(1, size)), f"{size}{name}") for size in (200, 100)]
    assert_resumes_anywhere(*files)


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_that_grew_goes_on_and_one_that_changed_is_refused(write, small_blocks, name):
    first = read(write(TEXTS[name](range(1, 100)), name))
    position = first.positions[-1][2]
    grown = write(TEXTS[name](range(1, 150)), f"moved-{name}")
    assert first.rows + read(grown, position=position).rows == read(grown).rows
    for numbers in (range(1, 90), [*range(1, 50), 58, *range(51, 150)], []):
        with pytest.raises(UsageError, match="has changed other than by growing"):
            read(write(TEXTS[name](numbers), name), position=position)


def test_a_line_that_was_being_written_is_read_again_whole(write):
    first = read(write('{"x": 1}\n{"x": 2', "log.jsonl"))
    rest = read(write('{"x": 1}\n{"x": 25}\n', "log.jsonl"), position=first.positions[-1][2])
    assert (rest.rows, rest.lines, rest.rejects) == ([{"x": 25}], [2], [])


def test_files_can_be_added_but_not_dropped(write):
    monday, tuesday = write("x,y\n1,0\n", "1.csv"), write("y;x\n1;2\n", "2.csv")
    rest = read(monday, tuesday, position=read(monday).positions[-1][2])
    assert rest.rows == [{"x": 2, "y": 1}]
    with pytest.raises(UsageError, match="made from 2 files"):
        read(tuesday, position=rest.positions[-1][2])


def test_later_files_take_the_first_spelling_of_a_column(write, tmp_path):
    pq.write_table(pa.table({"UNIT PRICE": [3], "Y": [0]}), tmp_path / "3.parquet")
    paths = [write("unit_price,y\n1,0\n", "1.csv"), write("Unit Price,Y,y\n2,5,0\n", "2.csv")]
    assert read(*paths, tmp_path / "3.parquet").rows == [
        {"unit_price": 1, "y": 0},
        {"unit_price": 2, "Y": 5, "y": 0},
        {"unit_price": 3, "Y": 0},
    ]


def test_parquet_resumes_inside_a_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_reader, "BLOCK_LINES", 7)
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"x": range(100)}), path, row_group_size=30)
    assert_resumes_anywhere(path)
    position = read(path).positions[1][2]
    monkeypatch.setattr(parquet_reader, "BLOCK_LINES", 5)
    assert read(path, position=position).rows == [{"x": x} for x in range(7, 100)]
    pq.write_table(pa.table({"x": range(1, 101)}), path, row_group_size=30)
    with pytest.raises(UsageError, match="has changed"):
        read(path, position=position)


def test_progress_rises_from_nothing_to_all(write):
    source = open_source([str(write("1,2\n" * 200_000, name)) for name in ("a", "b")])
    source.start(None)
    shares = [source.status.progress]
    while not source.finished:
        source.poll(5)
        shares.append(source.status.progress)
    assert (shares[0], shares[-1], shares) == (0, 1, sorted(shares))
    assert len(set(shares)) > 10


def test_closing_early_frees_the_file(write):
    path = write("1,2\n" * 500_000)
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    source = open_source([str(path)])
    source.start(None)
    source.poll(5)
    source.close()
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


@pytest.mark.parametrize(
    ("header", "line"), [("", '{"x": %d}\n'), ("x,y\n", "%d,a\n"), ("", "%d,a\n"), ("", "1 1:%d\n")]
)
def test_each_line_of_a_pipe_is_handled_as_it_arrives(header, line):
    readable, writable = os.pipe()
    source = open_source([f"/dev/fd/{readable}"])
    source.start(None)
    assert source.poll(0.01) == []
    os.write(writable, header.encode())
    assert source.poll(0.3) == []
    reading = Reading()
    for count in range(1, 4):
        text = (line % count).encode()
        os.write(writable, text[:2])
        assert source.poll(0.01) == []
        os.write(writable, text[2:])
        for _ in range(100):
            if batches := source.poll(0.2):
                reading.add(*batches)
                break
        assert [next(iter(row.values())) for row in reading.rows] == list(range(1, count + 1))
    assert (source.finished, source.status.progress) == (False, None)
    os.close(writable)
    assert (source.poll(10), source.finished) == ([], True)
    source.close()
    os.close(readable)


@pytest.mark.parametrize(
    "setting",
    [{"separator": "ab"}, {"format": "xml"}, {"decimal": ";"}, {"header": -1}, {"encoding": "hex"}],
)
def test_a_wrong_setting_is_named(write, setting):
    with pytest.raises(UsageError, match=f"--{next(iter(setting))}"):
        open_source([str(write("a\n"))], FileSettings(**setting))


def test_a_missing_file_is_named_before_any_is_read(write, tmp_path):
    with pytest.raises(UsageError, match=r"gone\.csv: No such file"):
        open_source([str(write("a\n")), str(tmp_path / "gone.csv")])
    with pytest.raises(UsageError, match="is a directory"):
        open_source([str(tmp_path)])
