"""Each form of a file gives what the clean file gives, or a message that names the cause."""

import re
from pathlib import Path

import file_forms as forms
import pytest
from file_forms import HEADER, OTHERS, SHOPS, delimited, save

from machop_pipeline import InputError, Lookup, match
from machop_pipeline.labels.files import read_labels, read_pairs
from machop_pipeline.labels.source_folders import read_labelled_folder
from machop_pipeline.processing.pipeline import process
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings, load_project

MATCHES = {(row[0][1:], row[0]) for row in OTHERS}
CLEAN = delimited([HEADER, *SHOPS])
REFUSED = {
    "units.csv": (CLEAN.replace("\n", "\n,,,,EUR,people\n", 1), "row 2: the id in column 'id'"),
    "fenced.csv": (f"```csv\n{CLEAN}```\n", "row 9: is a Markdown code fence"),
    "padded.csv": (CLEAN.replace("Clinic", "Clinic\0"), "line 4: holds a NUL character"),
    "unmarked UTF-16.csv": (delimited(forms.LABELS).encode("utf-16-le"), "Save it as UTF-8"),
    "bare decimal commas.csv": (CLEAN.replace(".", ","), "row 2: has 7 values"),
    "tabs.yaml": (forms.SETTINGS.replace("    ", "\t"), "line 4: found character '\\t'"),
    "copied.yaml": (forms.SETTINGS.replace(": l", ":\xa0l"), "line 5: holds a no-break space"),
    "comma.yaml": (forms.SETTINGS.replace("0.95", "0,95"), "a number, such as 0.9"),
}


@pytest.fixture
def others(tmp_path):
    return save(tmp_path / "others.csv", delimited([HEADER, *OTHERS]))


def cleaned(*files):
    """The first file's rows as they are compared, in lower case."""
    records = process(Sides(*map(read_collection, files)), TaskSettings(), Path()).sides.left
    columns = {name.lower(): records.attributes[name] for name in records.attributes.column_names}
    assert sorted(columns) == sorted(HEADER[1:])
    rows = zip(records.ids, *(columns[name] for name in HEADER[1:]), strict=True)
    return sorted([(cell.as_py() or "").lower() for cell in row] for row in rows)


def lowered(rows):
    return [[cell.lower() for cell in row] for row in rows]


def matched(*files, **options):
    matches = match(*files, **options).matches
    return set(zip(matches.left_id, matches.right_id, strict=True))


@pytest.mark.parametrize("name", forms.TABLES)
def test_a_table_holds_the_same_records_in_any_form(tmp_path, name):
    assert cleaned(save(tmp_path / name, forms.TABLES[name])) == lowered(SHOPS)


@pytest.mark.parametrize("name", forms.SECOND_TABLES)
def test_the_other_table_settles_an_unclear_spelling(tmp_path, others, name, caplog):
    assert cleaned(save(tmp_path / name, forms.SECOND_TABLES[name]), others) == lowered(SHOPS)
    assert not caplog.records


@pytest.mark.parametrize("name", [*forms.SPELLINGS, *forms.NEED_THE_OTHER_TABLE])
def test_respelling_one_of_two_tables_keeps_the_matches(tmp_path, others, name):
    shops = save(tmp_path / "shops.csv", (forms.TABLES | forms.SECOND_TABLES)[f"{name}.csv"])
    rules = {"intersection": [{"exact": key} for key in HEADER[2:]]}
    assert matched(shops, others, blocking={"rules": rules}) == MATCHES


@pytest.mark.parametrize("name", forms.LABEL_FILES)
def test_labels_and_pairs_are_the_same_in_any_form(tmp_path, name):
    file = save(tmp_path / name, forms.LABEL_FILES[name])
    ids = {"left_id": ["001", "006"], "right_id": ["R001", "R002"]}
    assert read_labels(file).select([*ids, "label"]).to_pydict() == ids | {"label": [1, 0]}
    assert read_pairs(file).select(list(ids)).to_pydict() == ids


@pytest.mark.parametrize("name", forms.SETTINGS_FILES)
def test_settings_are_the_same_in_any_form(tmp_path, name):
    task = load_project(save(tmp_path / "machop.yaml", forms.SETTINGS_FILES[name])).tasks["shops"]
    assert (Path(task.left).name, task.matcher) == ("cafés.csv", "light")
    assert (task.processors.clean, task.blocking.min_recall) == (False, 0.95)


@pytest.mark.parametrize("name", forms.SAVINGS)
def test_a_source_folder_is_the_same_in_any_form(tmp_path, name):
    lines = "COL name VAL Café\tCOL name VAL Cafe\t1\nCOL name VAL Zoë\tCOL name VAL Cafe\t0\n"
    save(tmp_path / "train.txt", forms.SAVINGS[name](lines))
    found = read_labelled_folder(tmp_path)
    assert found.raw.left.attributes["name"].to_pylist() == ["Café", "Zoë"]
    assert found.labels["label"].to_pylist() == [1, 0]


def test_a_sources_clusters_ignore_stray_spaces_and_words_for_none(tmp_path):
    save(tmp_path / "records.csv", CLEAN)
    clusters = "id,cluster\n001,1.1\n002,1.1 \n003,1.10\n004,N/A\n005,N/A\n"
    save(tmp_path / "clusters.csv", clusters)
    labels = read_labelled_folder(tmp_path).labels.select(["left_id", "right_id"])
    assert labels.to_pylist() == [{"left_id": "001", "right_id": "002"}]


@pytest.mark.parametrize("name", REFUSED)
def test_a_form_that_cannot_be_read_is_refused_with_its_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=re.escape(cause)):
        (load_project if name.endswith("yaml") else read_collection)(save(tmp_path / name, content))


def test_the_manual_gives_the_count_of_forms():
    tried = forms.TABLES, forms.SECOND_TABLES, forms.LABEL_FILES, forms.SETTINGS_FILES
    count = sum(map(len, [*tried, forms.SAVINGS, REFUSED]))
    assert f" {count} forms" in (Path(__file__).parents[1] / "docs/files.md").read_text(), count


def test_dates_that_neither_table_settles_stay_as_typed_and_are_named(tmp_path, caplog):
    rows = forms.NEED_THE_OTHER_TABLE["day first"]
    files = [save(tmp_path / name, delimited(rows)) for name in ("a.csv", "b.csv")]
    assert cleaned(*files) == lowered(rows[1:])
    assert "a.csv, column 'opened': the date '01/12/2022' can be read in two ways" in caplog.text


@pytest.mark.parametrize(("name", "becomes"), [("postcode", "43529"), ("Start date", "2019-03-05")])
def test_only_a_column_named_for_dates_is_read_as_serial_dates(tmp_path, others, name, becomes):
    file = save(tmp_path / "a.csv", f"id,{name}\n1,43529\n2,44137\n")
    sides = Sides(read_collection(file), read_collection(others))
    assert process(sides, TaskSettings(), Path()).sides.left.attributes[name][0].as_py() == becomes


def test_a_lookup_reads_its_record_as_the_table_was_read(tmp_path, others):
    serials = forms.NEED_THE_OTHER_TABLE["serial dates"]
    shops = save(tmp_path / "shops.csv", delimited(serials))
    match(shops, others, out=tmp_path / "out")
    lookup = Lookup(shops, others, model=tmp_path / "out" / "model")
    typed, clean = (dict(zip(HEADER, row, strict=True)) for row in (serials[1], SHOPS[0]))
    assert lookup.find(typed).equals(lookup.find(clean))
    assert not lookup.find(typed).equals(lookup.find(clean | {"opened": "1999-01-01"}))


def test_a_row_of_totals_is_named_and_a_firm_called_total_stays(tmp_path, caplog):
    def names(last):
        file = save(tmp_path / "a.csv", f"name;sales\nAlder;1,5\nBirch;2\n{last}\n")
        return read_collection(file).attributes["name"].to_pylist()

    assert names("Total;9") == ["Alder", "Birch", "Total"] and not caplog.records
    assert names("Cedar;3,5") == ["Alder", "Birch", "Cedar"]
    assert names("Total;3,5") == ["Alder", "Birch"]
    assert "a.csv, row 4: left out this row" in caplog.text


def test_a_header_of_plain_words_is_named(tmp_path, caplog):
    read_collection(save(tmp_path / "a.csv", "surname,place\nBo,Rye\nCy,Ayr\n"))
    assert not caplog.records
    read_collection(save(tmp_path / "a.csv", "Ann,Ely\nBo,Rye\nCy,Ayr\n"))
    assert "took row 1, which starts with 'Ann', as the header" in caplog.text
