"""Which pictures a record keeps."""

import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysgl import RaysglError
from raysgl.line import record as records
from raysgl.line.record import Filters, Mark, Record


def cells(verdict):
    names = dict.fromkeys(("camera", "serial", "product", "path", "model"), "")
    return names | {"verdict": verdict, "outlier": int(verdict != "good"), "score": 0}


def kept(record):
    return {row["id"] for row in record.verdicts(Filters(limit=-1)) if row["has_picture"]}


def test_it_keeps_the_latest_the_flagged_the_marked_and_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "LATEST", 10)
    record = Record(tmp_path)
    for number in range(1, 51):
        record.add(cells("defect" if number == 3 else "good"), b"picture")
        if number == 5:
            record.mark(5, Mark.GOOD)
    assert kept(record) == {3, 5, 20, 40, *range(41, 51)}


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(1, 12), st.sampled_from([None, *Mark])), max_size=12))
def test_the_room_is_kept_and_no_marked_picture_goes(tmp_path_factory, steps):
    record, marked = Record(tmp_path_factory.mktemp("line"), room=100), set()
    for size, number, mark in steps:
        record.mark(number, mark)
        marked = marked | ({number} & kept(record)) if mark else marked - {number}
        record.add(cells("defect"), bytes(size))
        assert marked <= kept(record)
        assert sum(len(record.picture(one)) for one in kept(record) - marked) <= 100
    record.close()


def test_a_later_format_is_refused(tmp_path):
    Record(tmp_path).close()
    sqlite3.connect(tmp_path / "record.db").execute("PRAGMA user_version = 99")
    with pytest.raises(RaysglError, match="format 99"):
        Record(tmp_path)
