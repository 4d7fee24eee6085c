import json
import random
from pathlib import Path

import pyarrow as pa
import pytest

from machop_pipeline.processing.conventions import clean_together
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings


def cleaned(values):
    records = read_collection(pa.table({"a": pa.array(values, pa.string())}))
    return clean_together([records])[0][0].attributes["a"].to_pylist()


def run(texts, root=Path(), **settings):
    table = pa.table({"id": list(texts), "text": list(texts.values())})
    return process(Sides(read_collection(table)), TaskSettings(processors=settings), root)


def reasons(processed):
    return {row["id"]: row["reason"] for row in processed.dropped.to_pylist()}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ([" Cafe\u0301\u00a0 Zo\u200bë\t", "a \r\n\r\n b"], ["Café Zoë", "a\nb"]),
        (["AT&amp;amp;T &#233;", "?a=1&copy=2"], ["AT&T é", "?a=1&copy=2"]),
        (["<p>One</p><B>Two</B>", "</s> <mask> a<b c>d"], ["One\nTwo", "</s> <mask> a<b c>d"]),
        (["Null", "Nan", "Okoro", "NULL", "n/a", "NaN"], ["Null", "Nan", "Okoro", *[None] * 3]),
        (
            ["CafÃ©", "itâ€™s", "NESTLÉ®", "SÃO", "\x1b[32mab\x1b[0m"],
            ["Café", "it’s", "NESTLÉ®", "SÃO", "ab"],
        ),
        (
            ["45321", "20240131", *(f"2024-02-1{n}" for n in range(8))],
            ["2024-01-30", "2024-01-31", *(f"2024-02-1{n}" for n in range(8))],
        ),
        (["45321", "45322"], ["45321", "45322"]),
        (["NA", "DE", "FR"], ["NA", "DE", "FR"]),
        (["NA", "12", "Null", None], [None, "12", None, None]),
        (["null"] * 3 + ["red"], [None] * 3 + ["red"]),
        ([None, None], [None, None]),
        (["1987.0", "12.50", "007", "1,234", "$399.00"], ["1987", "12.5", "007", "1234", "$399"]),
        (["1.234,50 €", "-0,5", "1.234", "2 000"], ["1234.5 €", "-0.5", "1234", "2000"]),
        (["1.2345E+03", "−4.25", "(7)", "8-", "１２"], ["1234.5", "-4.25", "-7", "-8", "12"]),
        (["2E3", "5", "6", "7", "8", "#DIV/0!"], ["2E3", "5", "6", "7", "8", None]),
        (["25/12/2024", "1/2/2024"], ["2024-12-25", "2024-02-01"]),
        (["12/25/2024", "1/2/24"], ["2024-12-25", "2024-01-02"]),
        (
            [
                "1.2.2024",
                "February 1, 2024",
                "1-Feb-24",
                "feb 1 , 2024",
                "2024/2/1",
                "2024-02-01T00:00:00",
            ],
            ["2024-02-01"] * 6,
        ),
        (["2024-02-01T10:30:00", None], ["2024-02-01 10:30:00", None]),
        (["1.10", "red", "green", "1/2/2024"], ["1.10", "red", "green", "1/2/2024"]),
    ],
)
def test_cleaning_gives_one_spelling(typed, expected, caplog):
    assert cleaned(typed) == expected
    assert cleaned(expected) == expected
    assert not caplog.records


@pytest.mark.parametrize("typed", [["01/02/2024", "03/04/2024"], ["1,234", "7"], ["12.000", "7"]])
def test_ambiguous_value_stays_and_is_named(typed, caplog):
    assert cleaned(typed) == typed
    assert repr(typed[0]) in caplog.text


def test_row_order_does_not_matter_and_nothing_is_dropped_by_default():
    texts = {"c": "same", "a": "www.example.org", "b": " same", "d": None}
    one, other = run(texts), run(dict(reversed(texts.items())))
    assert one.sides.left.ids.to_pylist() == other.sides.left.ids.to_pylist() == list("bcad")
    assert not len(one.dropped)


@pytest.mark.parametrize("width", [1, 2, 4])
def test_rows_are_sorted_by_content_with_empty_values_last(width):
    draw = random.Random(width)
    values = ["a", "ab", "B", "é", "z", None]
    rows = [(*draw.choices(values, k=width), str(number)) for number in range(300)]
    table = pa.table(list(zip(*rows, strict=True)), [*"abcd"[:width], "id"])
    found = process(Sides(read_collection(table)), TaskSettings(), Path()).sides.left
    rows.sort(key=lambda row: [(value is None, value) for value in row])
    assert found.ids.to_pylist() == [row[-1] for row in rows]


def test_spam_is_kept_with_its_reason():
    texts = {"a": "https://example.org/x", "b": "Get  RICH fast", "c": "Budget richer", "d": None}
    processed = run(texts, spam={"phrases": ["get rich"]})
    assert processed.sides.left.ids.to_pylist() == ["c"]
    assert reasons(processed) == {
        "a": "spam: no words apart from links",
        "b": "spam: holds 'get rich'",
        "d": "spam: no words apart from links",
    }
    assert json.loads(processed.dropped["record"][0].as_py()) == {"text": texts["a"]}


def test_one_of_each_group_of_near_duplicates_stays():
    draw, texts = random.Random(0), {"short": "Baker", "loud": "BAKER!", "x": None, "y": None}
    for group in range(40):
        text = " ".join(str(draw.randrange(500)) for _ in range(80))
        texts |= {f"{group}-{copy}": f"{text} town{copy}" for copy in range(4)}
    processed = run(texts, near_duplicates=True)
    kept = [id.split("-")[0] for id in processed.sides.left.ids.to_pylist()]
    assert sorted(kept) == sorted([*map(str, range(40)), "loud", "x", "y"])
    assert reasons(processed)["short"] == "near duplicate of loud"


def test_near_duplicates_do_not_chain():
    texts = {str(start): " ".join(map(str, range(start, start + 40))) for start in range(1, 60)}
    dropped = reasons(run(texts, near_duplicates=True))
    assert dropped
    for id, reason in dropped.items():
        original = reason.split()[-1]
        assert original not in dropped and abs(int(original) - int(id)) <= 2


def test_users_function_rewrites_and_drops(tmp_path):
    (tmp_path / "own.py").write_text(
        "def tidy(r):\n    return None if r['text'] == 'x' else {'n': len(r['text']), 'k': ['a']}\n"
        "def broken(r):\n    return r['title']\n"
    )
    processed = run({"a": "x", "b": "four"}, tmp_path, functions=["own.py:tidy"])
    assert processed.sides.left.attributes.to_pylist() == [{"n": "4", "k": "a"}]
    assert reasons(processed) == {"a": "dropped by own.py:tidy"}
    with pytest.raises(InputError, match="own:broken, on record 'a'.*KeyError"):
        run({"a": "x"}, tmp_path, functions=["own:broken"])
    with pytest.raises(InputError, match="no function 'absent'"):
        run({"a": "x"}, tmp_path, functions=["own.py:absent"])


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(InputError, match="no attribute 'body'. Choose from: text"):
        run({"a": "x"}, spam={"attributes": ["body"]})
    with pytest.raises(InputError, match="dropped every record"):
        run({"a": "x"}, spam={"min_words": 5})
