"""Presets, folders, topics and transformers through the commands, the API and the assets."""

import json

import dagster as dg
import pandas as pd
import pytest
import yaml
from projects import CHECKOUT, rows_of, run_once
from serving import serving

from machop_pipeline import InputError, match, score
from machop_pipeline.cascade import training
from machop_pipeline.definitions import build_definitions

HIRING = CHECKOUT / "examples" / "hiring"
TINY = {"layers": 1, "epochs": 2, "max_length": 64, "token_budget": 4000}
TASK = {
    "preset": "job-resume",
    "left": "jobs.csv",
    "right": "resumes",
    "labels": "labels.csv",
    "matcher": "siamese",
    "transformer": TINY,
    "injection": {"classifier": "learned", "layers": 1, "epochs": 1, "sentences_a_topic": 8},
    "training": {"min_f1": 0},
}


finished_once, hired = run_once({"hiring": TASK}, HIRING)


def test_the_api_the_assets_and_the_saved_model_agree(hired):
    ranked = match(**TASK, out="api").matches

    assert rows_of("api/matches.csv") == rows_of("out/hiring/matches.csv")
    some = ranked[ranked["score"] < 1][::300]
    again = score("jobs.csv", "resumes", some, "out/hiring/model")
    assert again["score"].tolist() == pytest.approx(some["score"].tolist(), abs=1e-4)


def test_a_label_leaves_the_text_alone_and_a_changed_resume_does_not(hired):
    counts = hired.status("hiring")["counts"]
    text = {"record_embeddings", "topic_classifier", "injected_structures"}
    assert text <= set(counts) and "clusters" not in counts
    assert counts["trained_matcher"]["matcher"] == "siamese"

    pd.read_csv("labels.csv")[1:].to_csv("labels.csv", index=False)
    stale = hired.status("hiring")["stale"]
    assert "trained_matcher" in stale and text.isdisjoint(stale)
    with (hired.root / "resumes/r01.md").open("a") as resume:
        resume.write("welding\n")
    assert text <= set(hired.status("hiring")["stale"])


def test_the_transformer_reads_only_a_changed_resumes_pairs(hired):
    def scores():
        return {
            (r["left_id"], r["right_id"]): r["score"] for r in rows_of("out/hiring/matches.csv")
        }

    before = scores()
    with (hired.root / "resumes/r01.md").open("a") as resume:
        resume.write("welding\n")
    hired.run()

    counts = hired.status("hiring")["counts"]
    assert "kept" in counts["trained_matcher"] and "kept" in counts["topic_classifier"]
    assert counts["scored_pairs"]["read anew"] == len(rows_of("jobs.csv"))
    assert scores().keys() == before.keys()


def test_dagster_shows_the_learning_curve(hired):
    job = build_definitions(hired.root).resolve_implicit_global_asset_job_def()
    run = job.execute_in_process(asset_selection=[dg.AssetKey(["hiring", "trained_matcher"])])

    shown = run.get_asset_materialization_events()[0].materialization.metadata
    assert [row.data["epoch"] for row in shown["epochs"].records] == [1, 2]
    assert "data:image/svg+xml" in shown["learning curve"].value


def test_explain_shows_the_heatmap_and_the_words_without_the_person(hired):
    assert hired.machop("explain", "J01", "r01.md", "--task", "hiring") == 0, hired.err
    page = (hired.root / "out/hiring/explanation.html").read_text(encoding="utf-8")
    saved = "--model", "out/hiring/model", "--left", "jobs.csv", "--right", "resumes"
    assert hired.machop("explain", "J01", "r01.md", *saved, "--out", "why.html") == 0, hired.err

    assert (hired.root / "why.html").read_text(encoding="utf-8") == page
    heatmap = page.partition('class="heatmap"')[2].partition("</table>")[0]
    assert "experience" in heatmap and "description" not in heatmap  # it is split into topics
    assert page.count('<mark class="attended">') > 3
    assert (hired.root / "resumes/r01.md").read_text().split()[2] not in page


@pytest.mark.parametrize("helps", [True, False])
def test_auto_trains_one_transformer_until_the_labels_double(hired, monkeypatch, helps):
    trained, train = [], training._Trainer.train
    monkeypatch.setattr(training._Trainer, "train", lambda *a: trained.append(1) or train(*a))
    monkeypatch.setattr(training, "CASCADE_FROM", 100)
    monkeypatch.setattr(training, "MIN_UNSURE_PER_CLASS", 1)
    monkeypatch.setattr(training, "is_better", lambda *_: helps)
    hired.configure(hiring=TASK | {"matcher": "auto", "transformer": TINY | {"max_rescored": 20}})

    for _ in range(2 if helps else 3):  # a rejection has to outlast the run that repeats it
        pd.read_csv("labels.csv")[1:].to_csv("labels.csv", index=False)
        assert "trained_matcher" in hired.run()

    counts = hired.status("hiring")["counts"]
    assert len(trained) == 1
    assert counts["trained_matcher"]["matcher"] == ("cascade" if helps else "light")
    if helps:
        assert 0 < counts["scored_pairs"]["by the transformer"] <= 20


def test_the_page_explains_with_the_transformer(hired):
    with serving(hired.root, "hiring") as client:
        [card] = client.deal(count=1)
        page = client.call("explain", pair=card["pair"])["html"]

    name = (hired.root / "resumes" / card["ids"][1]).read_text().split()[2]
    assert 'class="heatmap"' in page and name not in page + json.dumps(card)


def test_init_writes_the_preset_and_none_of_its_keys(hired):
    arguments = "jobs.csv", "resumes", "--task", "new", "--preset", "job-resume"
    assert hired.machop("init", *arguments, "--relation", "same") == 0, hired.err

    written = yaml.safe_load((hired.root / "machop.yaml").read_text())["tasks"]["new"]
    assert written == {
        "left": "jobs.csv",
        "right": "resumes",
        "relation": "same",
        "preset": "job-resume",
    }


def test_a_saved_model_never_runs_a_serializer_on_its_own_word(hired):
    file = hired.root / "out/hiring/model/task.json"
    saved = json.loads(file.read_text())
    saved["settings"]["transformer"]["serializer"] = "own.py:write"
    file.write_text(json.dumps(saved))

    with pytest.raises(InputError, match="own.py:write, and a model runs no code"):
        score("jobs.csv", "resumes", "labels.csv", file.parent)


def test_a_transformer_asked_for_by_name_needs_labels(machop, shops, tmp_path):
    status, error = machop("match", *shops, "--matcher", "sequenced", "--out", tmp_path / "out")

    assert status == 2 and "Label more pairs" in error
