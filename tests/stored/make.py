"""Stores one of everything, with what it means, for later versions of Machop to open.

Run it when a format changes. An archive that a release made is never made again:

    python tests/stored/make.py tests/stored/NAME.tar.xz
"""

import io
import json
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pyarrow as pa
import torch
from transformers import BertConfig, BertModel, BertTokenizer

from machop_pipeline import match, score
from machop_pipeline.cli import main
from machop_pipeline.runtime.label_store import UNSURE, LabelStore
from machop_pipeline.runtime.settings import load_project

DATA = Path(__file__).resolve().parents[2] / "examples" / "data"
IDS = ["left_id", "right_id"]
PROJECT = """\
version: 1
tasks:
  products: {left: few.csv, right: few_listings.csv}
  suppliers: {left: no_ids.csv}
"""
EVERY_KEY = """\
version: 1
tasks:
  shops:
    left: shops.csv
    right: listings.jsonl
    id: "007"
    labels: labels.xlsx
    matcher: cascade
    cardinality: one-to-many
    strategy: k-centers
    seed: 7
    device: {kind: cpu, precision: fp32}
    training: {prior: own-prior, context: false, threshold: 0.4, min_f1: 0.6}
    negatives: {count: 50, attribute: {left: name, right: title}}
    processors:
      functions: [own.py:tidy]
      clean: false
      spam: {min_words: 5, phrases: [get rich], attributes: [name]}
      near_duplicates: {n: 2, min_similarity: 0.8}
    blocking:
      k: 20
      min_recall: 0.8
      max_pairs: 1000000
      rules:
        - top_k
        - exact: {left: phone, right: contact.phone}
        - function: own.py:neighbours
        - intersection:
            - keyword: {attribute: town, min_shared: 2, stop_words: [upon]}
            - qgram: {attribute: name, q: 2, min_similarity: 0.4}
    transformer:
      preset: paper
      backbone: own-backbone
      layers: 2
      architecture: siamese
      pooling: homogeneous
      aligned: [town, {left: name, right: title}]
      serializer: own.py:text
      token_marks: true
      mean_pooling: true
      truncation: end
      max_length: 64
      epochs: 2
      batch_size: 8
      learning_rate: 2e-5
      freeze_embeddings: true
      keep_best_epoch: false
      token_budget: 1000
      max_rescored: 100
  hiring:
    preset: job-resume
    left: jobs.csv
    right: resumes
    processors: {resumes: {side: right, keep: [licence]}}
    related: {encoder: own-encoder, passages: 2, all_pairs: 1000, max_encoded: 2000}
    injection:
      classifier: learned
      attributes: [description]
      topics: {travel: {keywords: [abroad], headings: [Travel], examples: [You fly weekly.]}}
      leave_out: [benefit]
      headings: false
      layers: 2
      epochs: 3
      sentences_a_topic: 50
      min_f1: 0.4
  postings: {preset: job-job, left: jobs.csv}
"""


def read(name):
    return pd.read_csv(DATA / name, dtype=str)


def answered(pairs, answers):
    return (
        pairs[IDS]
        .merge(answers.assign(label=1), how="left")
        .fillna({"label": 0})
        .astype({"label": int})
    )


def make_encoder(texts):
    """Random weights do, since only their reading is on trial."""
    words = pd.Series(re.findall(r"[a-z]+|\S", " ".join(texts).lower())).value_counts().index
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words[:300]]
    BertTokenizer({token: n for n, token in enumerate(tokens)}).save_pretrained("encoder")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 16, "max_position_embeddings": 64}
    config = BertConfig(vocab_size=len(tokens), num_hidden_layers=1, num_attention_heads=2, **sizes)
    BertModel(config).save_pretrained("encoder")


def make_models():
    left, right = read("catalogue.csv"), read("listings.csv")
    left.to_csv("left.csv", index=False)
    right.to_csv("right.csv", index=False)
    read("suppliers.csv").assign(country="Ostland").to_csv("suppliers.csv", index=False)
    make_encoder([*left.name, *left.brand, *right.title])
    two, one = ["left.csv", "right.csv"], ["suppliers.csv", None]
    labels = answered(match(*two).suggest(150), read("product_answers.csv"))
    labels = pd.concat([labels, read("product_labels.csv").astype({"label": int})])
    labels = labels.drop_duplicates(IDS)
    transformer = {"backbone": "encoder", "max_length": 64, "learning_rate": 0.01}
    shutil.copytree(DATA / "venues", "venues")
    dame = {"backbone": "encoder", "max_length": 64, "epochs": 1, "learning_rate": 0.01}
    models = {
        "two-tables": (two, labels.assign(origin="queue"), {}),
        "one-table": (one, None, {}),
        "related": (two, labels, {"relation": "related", "related": {"encoder": "encoder"}}),
        "sequenced": (two, labels, {"matcher": "sequenced", "transformer": transformer}),
        "dame": (two, None, {"matcher": "dame", "sources": ["venues"], "dame": dame}),
    }
    for name, (inputs, given, settings) in models.items():
        result = match(*inputs, given, device={"kind": "cpu", "precision": "fp32"}, **settings)
        result.save("saved")
        os.renames("saved/model", f"models/{name}")
        pairs = pd.concat([result.matches[IDS][::5][:40], result.suggest(40)[IDS]])
        exactly = {"device": {"kind": "cpu", "precision": "fp32"}}
        score(*inputs, pairs, f"models/{name}", out=f"models/{name}.csv", **exactly)
    return {name: inputs for name, (inputs, *_) in models.items()}


def make_project():
    answers = read("product_answers.csv")[:12]
    left, right = read("catalogue.csv"), read("listings.csv")
    left[left.id.isin(answers.left_id)].to_csv("few.csv", index=False)
    right[right.id.isin(answers.right_id)].to_csv("few_listings.csv", index=False)
    read("suppliers.csv").sort_values("name")[:12].drop(columns="id").to_csv(
        "no_ids.csv", index=False
    )
    Path("machop.yaml").write_text(PROJECT)
    Path("typed.csv").write_text("left_id,right_id,label\n1,9,1\n3,4,0\n")
    assert main(["labels", "import", "suppliers", "typed.csv"]) == 0

    store, (lefts, rights) = LabelStore(Path("machop-labels/labels.sqlite")), answers.T.to_numpy()
    for a, b, label, origin, chance in [
        (0, 0, 0, "outside", None),
        (0, 0, 1, "queue", None),  # corrected
        (1, 1, 0, "queue", None),
        (1, 1, None, "queue", None),  # undone
        (2, 3, UNSURE, "queue", None),
        (4, 4, 1, "audit", 0.125),
        (5, 6, 1, "search", None),
        (7, 7, 0, "audit", 0.25),
    ]:
        row = {"left_id": lefts[a], "right_id": rights[b], "label": label}
        store.add("products", pa.Table.from_pylist([row | {"origin": origin, "chance": chance}]))
    assert main(["run"]) == 0
    for task in ("products", "suppliers"):
        assert main(["labels", "export", task, f"{task}-labels.csv"]) == 0
    return {task: store.history(task).to_pylist() for task in ("products", "suppliers")}


def pack(archive):
    def anonymous(member):
        # Dagster's history is in Dagster's format, and names the folder that it was made in.
        if member.name.endswith((".machop/dagster", ".lock", "./saved")):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        tar.add(".", filter=anonymous)
    archive.write_bytes(lzma.compress(packed.getvalue(), preset=6))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ |= {"LOGNAME": "labeller", "MACHOP_CACHE": cache}
        with chdir(folder):
            Path("every-key.yaml").write_text(EVERY_KEY)
            expected = {
                "settings": load_project("every-key.yaml").model_dump(mode="json"),
                "models": make_models(),
                "history": make_project(),
            }
            Path("expected.json").write_text(json.dumps(expected, indent=1))
            pack(archive)
