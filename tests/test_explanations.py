import numpy as np
import pytest
from output_files import EXAMPLES

from machop_pipeline import match
from machop_pipeline.matchers.contributions import contributions
from machop_pipeline.runtime.executor import LOCAL

PRODUCTS = EXAMPLES / "catalogue.csv", EXAMPLES / "listings.csv"
HIRING = EXAMPLES.parent / "hiring"


@pytest.mark.parametrize(
    "task",
    [
        (*PRODUCTS, EXAMPLES / "product_labels.csv"),
        (EXAMPLES / "suppliers.csv",),
        (HIRING / "jobs.csv", HIRING / "resumes", HIRING / "labels.csv", "related"),
    ],
)
def test_contributions_add_up_to_the_logit(task):
    scorer = match(*task)._scorer
    light, corpus, features = scorer.matcher.light, scorer.corpus, scorer.features[:50]

    total = sum(contributions(light, corpus, features).values())
    assert np.allclose(total, light.pair_logits(corpus, features, LOCAL), atol=1e-3)


def test_reasons_name_the_words_that_decide(shops):
    result = match(*shops)
    same, other = (result.explain("004", right) for right in ("04", "01"))

    assert same.score > same.threshold > other.score
    assert "Zofferini" in str(same) and same.reasons[0].weight > 0
    assert any(r.weight < 0 and "left only: " in r.detail for r in other.reasons)


def test_a_record_stays_text_in_the_page_and_the_terminal(shops):
    shops[0].write_text(shops[0].read_text().replace("Zofferini", "<script>\x1b[2J Zofferini"))
    explanation = match(*shops, processors={"clean": False}).explain("004", "04")

    assert "<script" not in explanation.html() and "&lt;" in explanation.html()
    assert "\x1b" not in str(explanation)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("4 04 --model out/model --left left.csv --right right.csv", "'4' is not an id in left"),
        ("004 04 --model out/model", "--left"),
        ("004 04 --model out/model --left left.csv --out left.csv", ".html"),
        ("004 04 --task shops", "machop run shops"),
    ],
)
def test_explain_refuses_bad_input(arguments, cause, shops, machop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    machop("match", *shops, "--out", "out")
    machop("init", *shops, "--task", "shops")

    status, error = machop("explain", *arguments.split())
    assert status == 2 and cause in error
