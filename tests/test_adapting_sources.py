"""Naming sources, and reading those that are folders."""

import gzip
from pathlib import Path

import pytest
import yaml
from projects import PRODUCTS, pairs_of

from machop_pipeline import InputError
from machop_pipeline.api.inputs import workplace
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.stages.sources import folder_source, read_folders

TABLES = {
    "left.csv": "id,name\n" + "".join(f"a{n},shop {n}\n" for n in range(8)),
    "right.csv": "id,title\n" + "".join(f"b{n},Shop no {n}\n" for n in range(8)),
}
LABELS = [(n, (n + shift) % 8, int(not shift)) for n in range(8) for shift in (0, 1)]
TRAIN = "left_id,right_id,label\n" + "".join(f"a{a},b{b},{label}\n" for a, b, label in LABELS)
DITTO = "".join(
    f"COL name VAL shop {a} COL phone VAL \tCOL title VAL Shop no {b} \t{label}\r\n"
    for a, b, label in LABELS
)


def write(files, folder="source"):
    Path(folder).mkdir(parents=True)
    for name, text in files.items():
        packed = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
        Path(folder, name).write_bytes(packed)
    return folder


def labelled_pairs(folder, **settings):
    """Each pair's two records, as the model gets them, and its label."""
    task = TaskSettings(**settings)
    [named] = read_folders([folder], task, Path(), []).items()
    source = folder_source(*named, task, None, workplace(task))
    return [
        (source.left[pair["left"]], source.right[pair["right"]], pair["label"])
        for pair in source.pairs.to_pylist()
    ]


def numbers(pairs):
    return sorted((int(a["name"][-1]), int(b["title"][-1]), label) for a, b, label in pairs)


@pytest.mark.parametrize(
    "files",
    [
        TABLES | {"train.csv": TRAIN, "matches.csv": "left_id,right_id\na0,b5\n"},
        {"tableA.csv": TABLES["left.csv"], "tableB.csv.gz": TABLES["right.csv"]}
        | {"Labels.csv": TRAIN.replace("left_id,right_id", "ltable_id,rtable_id")},
        {"train.txt.gz": DITTO[: DITTO.index("\n") + 1], "test.txt": DITTO},
    ],
)
def test_each_format_gives_the_same_pairs(project, files):
    assert numbers(labelled_pairs(write(files))) == sorted(LABELS)


def test_a_list_of_matches_gets_near_neighbours_as_its_non_matches(project, caplog):
    pairs = labelled_pairs("venues")

    assert sum(label for *_, label in pairs) == len(pairs_of("venues/matches.csv"))
    branches = [label for a, b, label in pairs if a["name"] == b["name"]]
    assert branches.count(0) > 20 and not caplog.records


def test_no_pair_of_a_cluster_becomes_a_non_match(project):
    records = "id,name\n" + "".join(f"r{n},shop {n // 4} entry {n}\n" for n in range(24))
    clusters = "id,cluster\n" + "".join(f"r{n},c{n // 4}\n" for n in range(24))
    pairs = labelled_pairs(write({"records.csv": records, "clusters.csv": clusters}))

    assert all(label == (a["name"].split()[1] == b["name"].split()[1]) for a, b, label in pairs)
    assert 18 < sum(label for *_, label in pairs) < len(pairs)


def test_folders_of_one_name_stay_apart_and_one_folder_counts_once(project):
    paths = [write({"train.txt": DITTO}, folder) for folder in ("a/shops", "b/shops")]

    found = read_folders([*paths, "venues", "./venues/"], TaskSettings(), Path(), [])
    assert list(found) == ["a/shops", "b/shops", "venues"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "source: is not a labelled source"),
        (TABLES, "source: holds no labelled match"),
        (TABLES | {"left.json": "[]"}, "holds both left.csv and left.json"),
        (TABLES | {"train.csv": TRAIN + "a9,b1,0\n"}, "train.csv, row 18: left_id 'a9' is not an"),
        (TABLES | {"train.csv": TRAIN[: TRAIN.index("a2")]}, "source.* matches"),
        ({"train.txt": DITTO + "one\ttwo\n"}, "train.txt, line 17: is not a labelled pair"),
        ({"train.txt": ""}, "train.txt holds no pairs"),
        ({"records.csv": TABLES["left.csv"], "clusters.csv": "id,a\na1,1\n"}, "no attribute 'clu"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(project, files, cause):
    with pytest.raises(InputError, match=cause):
        labelled_pairs(write(files))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--matcher", "dame"], "Give --source DIR"),
        (["--source", "absent"], "absent"),
        (["--source", "suppliers.csv"], "is a file"),
        (["--source", "venues"], "own records"),
    ],
)
@pytest.mark.parametrize("command", [["match", "--out", "out"], ["init", "--task", "new"]])
def test_match_and_init_refuse_bad_sources(project, command, options, cause):
    assert project.machop(*command, "venues/left.csv", "venues/right.csv", *options) == 2
    assert cause in project.err and len(project.err.splitlines()) == 1
    assert not Path("machop.yaml").exists()


def test_results_never_replace_a_sources_matches(project):
    before = Path("venues/matches.csv").read_bytes()

    assert project.machop("match", "suppliers.csv", "--source", "venues", "--out", "venues") == 2
    assert Path("venues/matches.csv").read_bytes() == before


def test_init_proposes_the_labelled_tasks_of_the_same_relation(project):
    labelled = PRODUCTS | {"labels": "product_labels.csv"}
    ranked = labelled | {"relation": "related"}
    project.configure(filed=labelled, products=PRODUCTS, bare=PRODUCTS, ranked=ranked)
    project.import_labels(("00001", "L40403", 1))

    def init(name, *options):
        assert project.machop("init", "suppliers.csv", "--task", name, *options) == 0, project.err
        return yaml.safe_load(Path("machop.yaml").read_text())["tasks"][name].get("sources")

    assert init("offered") is None and "tasks filed, products," in project.out
    assert init("asked", "--matcher", "dame") == ["filed", "products"]
    assert init("named", "--source", "venues", "--source", "filed") == ["./venues", "filed"]
    uncommented = yaml.safe_load(Path("machop.yaml").read_text().replace("# ", ""))
    assert uncommented["tasks"]["offered"]["sources"] == ["filed", "products"]
