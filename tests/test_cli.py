import csv
import errno
import shutil
from pathlib import Path

import openpyxl
import pytest
from output_files import SHOP_MATCHES, contents, pairs, review_labels, rows, type_labels

OUTPUTS = {"matches.csv", "clusters.csv", "merged.csv", "model", "report.html", "review.xlsx"}


def truth(left_id, right_id):
    return int((left_id, right_id) in SHOP_MATCHES)


def visible(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


@pytest.fixture
def out(machop, shops, tmp_path, monkeypatch):
    """The folder of a first run, with the inputs in the working directory."""
    monkeypatch.chdir(tmp_path)
    assert machop("match", *shops, "--out", "out") == (0, "")
    return tmp_path / "out"


@pytest.fixture
def rerun(machop, shops, out):
    return lambda *args: machop("match", *shops, "--out", "out", *args)


def test_match_writes_five_outputs_and_a_rerun_replaces_them_quietly(out, rerun):
    assert rerun() == (0, "")
    assert visible(out) == OUTPUTS
    assert pairs(out / "matches.csv") == SHOP_MATCHES
    assert len(rows(out / "clusters.csv")) == 14


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("match absent.csv --out out", "absent.csv"),
        ("match left.csv out --out out", "out"),
        ("match left.csv right.csv", "--out"),
        ("match left.csv right.csv --out left.csv", "left.csv: cannot write"),
        ("match left.csv right.csv --out left.csv/inside", "cannot write"),
        ("match out/clusters.csv --out out", "is an input"),
        ("match left.csv right.csv --out out --id code", "code"),
        ("match left.csv right.csv --out out --matcher lite", "light"),
        ("match left.csv right.csv --out out --cardinality 1:1", "one-to-one"),
        ("match left.csv right.csv --out out --labels absent.csv", "absent.csv"),
        ("match left.csv right.csv --out out --labels stray.csv", "'1'"),
        ("score left.csv right.csv stray.csv --model out/model --out out/s.csv", "'1'"),
        ("score left.csv right.csv out/matches.csv --model out --out out/s.csv", "'model' folder"),
        ("score left.csv right.csv out/matches.csv --model out/model --out out", "cannot write"),
        ("score left.csv right.csv out/matches.csv --model out/model --out left.csv", "an input"),
        ("ui --port 99999", "65535"),
        ("", "COMMAND"),
    ],
)
def test_bad_input_exits_2_in_one_line_and_changes_nothing(command, named, machop, out, tmp_path):
    Path("stray.csv").write_text("left_id,right_id,label\n001,01,1\n1,02,0\n")
    before = contents(tmp_path)

    status, stderr = machop(*command.split())

    assert (status, stderr.count("\n")) == (2, 1)
    assert named in stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("damage", [None, b"", b"{}", b"[1]"])
def test_a_damaged_model_is_refused(damage, machop, shops, out):
    for path in contents(out / "model"):
        part = Path("copy", path.relative_to(out / "model"))
        shutil.copytree(out / "model", "copy", dirs_exist_ok=True)
        part.unlink()
        if damage is not None:
            part.write_bytes(damage)

        status, stderr = machop("score", *shops, "out/matches.csv", "--model=copy", "--out=s.csv")

        assert status == 2, part
        assert "copy" in stderr


def test_a_file_held_open_leaves_every_earlier_output(out, rerun, monkeypatch):
    rename = Path.replace

    def refuse_review(source, target):
        if Path("out/review.xlsx") in (source, target):
            raise PermissionError(errno.EACCES, "Permission denied")
        return rename(source, target)

    Path("labels.csv").write_text("left_id,right_id,label\n001,01,0\n")
    before = contents(out)
    monkeypatch.setattr(Path, "replace", refuse_review)

    status, stderr = rerun("--labels", "labels.csv")

    assert status == 2
    assert "holds it open" in stderr
    assert contents(out) == before


def test_files_that_the_user_made_or_edited_are_kept(out, rerun):
    mine = {name: f"my {name}".encode() for name in ("a.txt", "model/b.txt", "matches.csv")}
    for name, content in mine.items():
        (out / name).write_bytes(content)

    status, stderr = rerun()

    assert status == 0
    assert set(mine.values()) <= set(contents(out).values())
    assert "matches.kept-1.csv" in stderr
    assert pairs(out / "matches.csv") == SHOP_MATCHES


def test_labels_carry_forward_with_their_origin_over_rounds(out, rerun):
    Path("known.csv").write_text("left_id,right_id,label\n001,01,1\n")
    given = {("001", "01", 1, "outside")}
    rerun("--labels", "known.csv")

    for more in ([], ["--labels", "known.csv"], []):
        given |= type_labels(out / "review.xlsx", 3, truth)
        assert rerun("--labels", "out/review.xlsx", *more)[0] == 0
        assert review_labels(out / "review.xlsx") == given

    assert sorted(origin for *_, origin in given) == ["outside"] + ["queue"] * 9
    assert visible(out) == OUTPUTS


@pytest.mark.parametrize("carried_once", [False, True])
def test_labels_that_were_not_passed_in_are_kept(carried_once, out, rerun):
    typed = type_labels(out / "review.xlsx", 3, truth)
    if carried_once:
        rerun("--labels", "out/review.xlsx")

    status, stderr = rerun()

    assert status == 0
    assert "review.kept-1.xlsx" in stderr
    assert review_labels(out / "review.kept-1.xlsx") == typed


def test_review_holds_awkward_text_as_text_and_its_ids_come_back(machop, tmp_path):
    ids = ["007", "=1+1", "12E3", "<r>a</r>", "be\x07ll", "_x0041_", 'a,"b"']
    texts = ["=SUM(A1) pine", "<r><t>pine</r>", "pine \x01\x0b\ufffe", "@pine", "+1 pine", "pine"]
    with (tmp_path / "records.csv").open("w", encoding="utf-8", newline="") as file:
        table = [("id", "=name"), *zip(ids, [*texts, "pine " * 9000], strict=True)]
        csv.writer(file).writerows(table)
    review = tmp_path / "review.xlsx"
    assert machop("match", tmp_path / "records.csv", "--out", tmp_path)[0] == 0

    sheet = openpyxl.load_workbook(review).worksheets[0]
    cells = [cell for row in sheet for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f"]
    assert {*ids[:4], "=SUM(A1) pine", "=name (left)"} <= {cell.value for cell in cells}
    assert sheet.data_validations.dataValidation[0].formula1 == '"1,0"'

    type_labels(review, 100, lambda *_: 1)
    assert machop("match", tmp_path / "records.csv", "--labels", review, "--out", tmp_path)[0] == 0
    assert {id for pair in pairs(tmp_path / "matches.csv") for id in pair} == set(ids)


def test_score_keeps_the_order_and_uses_the_models_id_column(machop, shops, out):
    for path in shops:
        path.write_text(path.read_text().replace("id,", "code,", 1))
    asked = [("002", "02"), ("007", "03"), ("001", "01"), ("002", "02")]
    Path("pairs.csv").write_text("\n".join(map(",".join, [("left_id", "right_id"), *asked])))
    machop("match", *shops, "--id", "code", "--out", out)

    assert machop("score", *shops, "pairs.csv", "--model=out/model", "--out=scores.csv")[0] == 0

    scored = [(row["left_id"], row["right_id"], row["match"]) for row in rows(Path("scores.csv"))]
    assert scored == [(*pair, str(truth(*pair))) for pair in asked]


def test_score_takes_one_collection_twice_and_a_pair_either_way_round(machop, shops, out):
    Path("all.csv").write_text(shops[0].read_text() + shops[1].read_text().partition("\n")[2])
    Path("pairs.csv").write_text("left_id,right_id\n001,01\n01,001\n001,001\n001,02\n")
    machop("match", "all.csv", "--out", out)

    machop("score", "all.csv", "all.csv", "pairs.csv", "--model=out/model", "--out=scores.csv")

    scored = rows(Path("scores.csv"))
    assert [row["match"] for row in scored] == ["1", "1", "1", "0"]
    assert scored[0]["score"] == scored[1]["score"]


@pytest.mark.parametrize(("cardinality", "partners"), [("one-to-one", 1), ("one-to-many", 2)])
def test_cardinality_limits_a_records_partners(cardinality, partners, shops, out, rerun):
    with shops[1].open("a") as file:
        file.write("09,Ombrosa Dental Care,156 Thaxwold Square,Ebbuck\n")

    rerun("--cardinality", cardinality)

    assert [left for left, _ in pairs(out / "matches.csv")].count("006") == partners
