"""Same input, same answer."""

import csv
import json
import os
import subprocess
import sys

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import CHECKOUT, DATA
from tiny_encoder import save_tiny_encoder

from machop_pipeline import match, score

# Prints the matches of a small task, a labelled one and, with the limits lowered,
# a large one. Its argument orders the rows and columns, and is the number of cores.
MATCHING = """
import json, os, sys
cores = int(sys.argv[1])
os.cpu_count = lambda: cores
import pandas as pd, pyarrow as pa
pa.set_cpu_count(cores)
from benchmarks import people
from machop_pipeline import match
from machop_pipeline.blocking import search_keys, top_k
from machop_pipeline.matchers import screening, self_training

def shuffled(table):
    return table.sample(frac=1, random_state=cores).sample(frac=1, random_state=cores, axis=1)

def read(name):
    return pd.read_csv(f"examples/data/{name}.csv", dtype=str)

left, right = read("catalogue"), read("listings")
found = {"linked": match(shuffled(left), shuffled(right))}
labels = found["linked"].suggest(80)[["left_id", "right_id"]].assign(origin="queue")
labels = labels.merge(read("product_answers").assign(label="1"), how="left").fillna("0")
found["labelled"] = match(shuffled(left), shuffled(right), shuffled(labels))
search_keys.LARGE = screening.KEPT_WHOLE = self_training._JUDGED = 0
top_k._THOROUGH_UP_TO = 100
found["large"] = match(shuffled(people.people(3000, seed=3)[0].to_pandas()))
print(json.dumps({name: result.matches.to_numpy().tolist() for name, result in found.items()}))
"""


def test_order_hash_seed_and_threads_change_no_match():
    def matches(cores):
        names = ("PYTHONHASHSEED", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        command, environment = [sys.executable, "-c", MATCHING, cores], dict.fromkeys(names, cores)
        return json.loads(
            subprocess.check_output(command, cwd=CHECKOUT, env=os.environ | environment)
        )

    one, several = matches("1"), matches("3")

    for name, found in one.items():
        assert len(found) > 100
        assert found == several[name], name


def test_a_transformer_repeats_given_its_seed(tmp_path):
    save_tiny_encoder(tmp_path)
    left, right = (
        pd.read_csv(DATA / name, dtype=str) for name in ("catalogue.csv", "listings.csv")
    )
    labels = pd.read_csv(DATA / "product_labels.csv", dtype=str)
    left, right = left[left.id.isin(labels.left_id)], right[right.id.isin(labels.right_id)]
    tiny = {"backbone": str(tmp_path), "max_length": 32, "epochs": 1}

    def scores(seed, step=1):
        inputs = (table[::step] for table in (left, right, labels))
        found = match(*inputs, matcher="sequenced", transformer=tiny, seed=seed, device="cpu")
        return found._outcome.scored["score"].to_pylist()

    assert scores(0) == scores(0, step=-1) != scores(1)


TYPED = st.sampled_from(["007", "7", "7.0", "1e3", "NA", "null", "TRUE", "=1+1", "-0", "1/2"])
IDS = st.one_of(TYPED, st.text("aAé名0,;\"' ", min_size=1, max_size=5).map(str.strip).filter(len))


@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(ids=st.lists(IDS, min_size=6, max_size=6, unique=True), label=st.integers(0, 1))
def test_ids_labels_and_scores_survive_the_files(ids, label, tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    names = ["Harbour Bakery", "Harbour Bakery Ltd", "Ombrosa Dental", "Ombrosa Dental Care"]
    names += ["Gorsewheel Cycles", "Jokkavik Ski School"]
    records, labels = folder / "records.csv", folder / "labels.csv"
    pd.DataFrame({"id": ids, "name": names}).to_csv(records, index=False)
    pd.DataFrame({"left_id": ids[:1], "right_id": ids[4:5], "label": label}).to_csv(
        labels, index=False
    )

    found = match(records, labels=labels, out=folder / "out").matches

    with (folder / "out/clusters.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    cluster = {row["id"]: row["cluster"] for row in rows}
    assert sorted(row["id"] for row in rows) == sorted(ids)
    assert (cluster[ids[0]] == cluster[ids[4]]) == label
    dental = found[found.left_id.isin(ids[2:4]) & found.right_id.isin(ids[2:4])]
    again = score(records, None, dental[["left_id", "right_id"]], folder / "out/model")
    assert again.drop(columns="match").to_numpy().tolist() == dental.to_numpy().tolist() != []
