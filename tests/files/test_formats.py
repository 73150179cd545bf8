"""JSON, LIBSVM, Parquet and compression."""

import bz2
import datetime
import gzip
import json
import lzma
import math
import random
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from streamlin.connectors.files import blocks
from streamlin.connectors.stream import RunError, UsageError
from tests.files.reading import read

EVENTS = [
    {"a": i / 4, "t": 'x]}"\\{[,', "n": {"l": [i, {"k": None}]}, "y": i % 2} for i in range(40)
]
LINES = "".join(json.dumps(event) + "\n" for event in EVENTS)
JSON_FORMS = {
    "lines": LINES,
    "lines from Windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(EVENTS),
    "indented array": "\ufeff\n" + json.dumps(EVENTS, indent=2),
    "array of lines": "[\n" + ",\n".join(LINES.splitlines()) + "\n]\n",
    "indented objects": "\n".join(json.dumps(event, indent=1) for event in EVENTS),
}


@pytest.mark.parametrize("name", ["data.json", "data.JSONL", "data"])
@pytest.mark.parametrize("form", JSON_FORMS)
def test_json_in_any_form_under_any_name(write, small_blocks, form, name):
    reading = read(write(JSON_FORMS[form], name))
    assert (reading.rows, reading.rejects) == (EVENTS, [])
    assert list(map(json.loads, reading.originals)) == EVENTS


@pytest.mark.parametrize("name", ["data.jsonl", "data"])
def test_bad_json_lines(write, name):
    reading = read(write(b'{"a": 1}\n\xff\n\n[1, 2]\n{"a": \n{"a": NaN}\n', name))
    assert reading.lines == [1, 6]
    assert reading.rejected == [
        (2, "bad_json", b"\xff"),
        (4, "not_object", b"[1, 2]"),
        (5, "bad_json", b'{"a": '),
    ]


def test_bad_items_of_an_array(write):
    reading = read(write('[{"a": 1},\n 5,\n"a,b",\n{"a":\n oops},\nnull,\n{"a": 2},]', "data.json"))
    assert (reading.rows, reading.lines) == ([{"a": 1}, {"a": 2}], [1, 7])
    assert [(line, original) for line, _, original in reading.rejected] == [
        (2, b"5"),
        (3, b'"a,b"'),
        (4, b'{"a":\n oops}'),
        (6, b"null"),
    ]


def test_items_on_one_line_are_numbered_also_after_resuming(write):
    first = read(write('[{"a": 1}, 5, {"a": 2}]', "data.json"))
    assert (first.lines, first.rejected) == ([1, 3], [(2, "not_object", b"5")])
    grown = write('[{"a": 1}, 5, {"a": 2}, {"a": 3}]', "data.json")
    assert read(grown, position=first.positions[-1][2]).lines == [4]


def test_an_array_that_is_cut_short_names_the_line(write):
    with pytest.raises(RunError, match="value on line 3 is broken, cut short"):
        read(write('[{"a": 1},\n\n{"a": ', "data.json"))


@pytest.mark.parametrize(
    ("name", "row"), [("d.csv", b"1,2\n"), ("d.jsonl", b'{"a": 1}\n'), ("d.svm", b"1 1:2\n")]
)
def test_a_row_past_the_limit_is_rejected_and_the_rest_is_read(write, name, row):
    reading = read(write(row * 30 + b"7" * (3 * blocks.ROW_BYTES) + b"\n" + row, name))
    assert reading.rejected == [(31, "too_large", b"7" * blocks.KEPT_BYTES)]
    assert reading.lines == [*range(1, 31), 32]


def test_libsvm_agrees_with_scikit_learn(tmp_path, small_blocks):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.1)
    path = str(tmp_path / "train")
    dump_svmlight_file(matrix, rng.integers(-1, 3, 200), path, comment="hi", query_id=range(200))
    expected, labels = load_svmlight_file(path, zero_based=True)
    reading = read(path)
    assert reading.rows == [dict(zip(row.indices, row.data, strict=True)) for row in expected]
    assert (reading.labels, reading.rejects) == (list(labels), [])


def test_bad_and_unlabelled_libsvm_rows(write):
    lines = [
        b"+1 1:2 3:4",
        b"1,2 1:1",
        b"",
        b"-1 5:1 2:x",
        b"1 3:1 2:1 3:2",
        b"7:1",
        b"2\t9:1 8:2\r",
    ]
    reading = read(write(b"\n".join([*lines, b"1 1:\xff"]), "data.svm"))
    assert (reading.rows, reading.lines) == ([{1: 2, 3: 4}, {7: 1}, {9: 1, 8: 2}], [1, 6, 7])
    assert reading.labels[::2] == [1, 2]
    assert math.isnan(reading.labels[1])
    assert [(reject.offset, reject.detail) for reject in reading.rejects] == [
        (2, "the label '1,2' is not one number"),
        (4, "expected index:value, found '2:x'"),
        (5, "an index stands twice"),
        (8, "expected index:value, found '1:\ufffd'"),
    ]


def test_times_of_day_are_not_libsvm(write):
    assert read(write("10:30\n11:45\n12:00\n", "times.csv"), header=0).rows[0] == {"1": "10:30"}


def test_parquet_gives_what_json_would(tmp_path):
    moment = datetime.datetime(2024, 1, 31, 8, 30)
    columns = {
        "float": (pa.array([0.5, None], pa.float32()), 0.5),
        "int": (pa.array([3, None], pa.uint8()), 3),
        "id": (pa.array([2**60 + 1, None]), 2**60 + 1),
        "bool": (pa.array([True, None]), True),
        "zip": (pa.array(["02139", None]).dictionary_encode(), "02139"),
        "money": (pa.array([Decimal("1.25"), None]), 1.25),
        "at": (pa.array([moment, None], pa.timestamp("ns")), "2024-01-31T08:30:00"),
        "took": (pa.array([1500, None], pa.duration("ms")), 1.5),
        "bytes": (pa.array([b"a", None]), "a"),
        "inner": (pa.array([{"on": [moment.date()]}, None]), {"on": ["2024-01-31"]}),
        "map": (pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())), {"k": 1}),
    }
    pq.write_table(pa.table({name: pair[0] for name, pair in columns.items()}), tmp_path / "data")
    reading = read(tmp_path / "data", verbatim=("id",))
    assert reading.rows == [{name: pair[1] for name, pair in columns.items()}, {}]
    assert json.loads(reading.originals[0]) == reading.rows[0]
    assert [reading.fields[name] for name in ("int", "zip", "at")] == ["number", "category", "date"]


def test_the_unnamed_index_of_pandas_is_no_feature(tmp_path):
    import pandas as pd

    pd.DataFrame({"a": [1.0, 2.0, 3.0]}, index=[7, 3, 4]).to_parquet(tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet").rows[0] == {"a": 1}


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compression_by_name_or_content(write, small_blocks, suffix):
    packed = PACKERS[suffix](LINES.encode())
    assert read(write(packed, f"data.json.{suffix}")).rows == EVENTS
    assert read(write(packed + packed, "data")).rows == EVENTS * 2
    with pytest.raises(RunError, match="cut: cannot be read"):
        read(write(packed[:-12], "cut"))


def test_a_zip_of_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("folder/data.csv", "a,y\n1,2\n")
    assert read(tmp_path / "data.zip").rows == [{"a": 1, "y": 2}]
    with zipfile.ZipFile(tmp_path / "data.zip", "a") as archive:
        archive.writestr("other.csv", "")
    with pytest.raises(UsageError, match="holds 2 files"):
        read(tmp_path / "data.zip")


def test_a_workbook_is_refused_by_name(write):
    with pytest.raises(UsageError, match=r"book\.xlsx: this is a workbook"):
        read(write(b"PK\x03\x04" + bytes(100), "book.xlsx"))


@pytest.mark.parametrize("seed", range(150))
def test_damaged_files_give_rows_rejects_or_a_named_cause(write, small_blocks, seed):
    rng = random.Random(seed)
    samples = [
        *JSON_FORMS.values(),
        "a;b;y\n" + '1,5;"x y";1\n' * 50,
        "1 1:2 4:.5\n" * 50,
        "1 2\n3 4",
    ]
    data = bytearray(rng.choice(samples).encode()[: rng.choice([8, 40, 10_000])])
    for _ in range(rng.randrange(1, 12)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.randrange(3)] = bytes(rng.choices(b'\n\r"\\,;: \t[]{}01#\xff\0', k=2))
    try:
        reading = read(write(bytes(data), "data"), target=rng.choice([None, "y", "1"]))
    except (UsageError, RunError) as error:
        assert type(error.__cause__) is type(error)  # and not some fault of the reader
    else:
        assert reading.lines == sorted(reading.lines)
        assert all(original in data for original in reading.originals) or b"\r" in data
