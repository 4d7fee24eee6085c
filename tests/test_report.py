import re
from html.parser import HTMLParser

import pandas as pd
import pytest
from output_files import EXAMPLES

from machop_pipeline import match

PRODUCTS = EXAMPLES / "catalogue.csv", EXAMPLES / "listings.csv"


class Page(HTMLParser):
    """The report's tags, and the text of each section."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.attributes, self.text, self.section = set(), set(), {}, "head"
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= set(dict(attributes))
        if tag == "section":
            self.section = dict(attributes)["id"]

    def handle_data(self, data):
        self.text[self.section] = " ".join([self.text.get(self.section, ""), *data.split()]).strip()


def labels(*rows):
    return pd.DataFrame(rows, columns=["left_id", "right_id", "label"])


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    folder = tmp_path_factory.mktemp("products")
    return match(*PRODUCTS, out=folder), Page(folder)


def test_funnel_counts_are_those_of_the_result(products):
    result, page = products
    sizes = result.clusters.cluster.value_counts()

    assert f"Records read {len(result.clusters):,} " in page.text["funnel"]
    assert f"Matching pairs {len(result.matches):,} " in page.text["funnel"]
    assert f"Clusters of two or more {(sizes > 1).sum():,}" in page.text["funnel"]
    assert f"cut-off {result.threshold:.2f}" in page.text["scores"]
    assert re.search("Confident.*Borderline.*Rejected", page.text["samples"])


def test_without_labels_quality_and_recall_are_marked_as_estimates(products):
    _, page = products

    assert "estimated precision" in page.text["summary"]
    assert "Recall against k (estimate)" in page.text["blocking"]
    assert "Estimated matches missed just past the cut" in page.text["blocking"]
    assert "labels" not in page.text


def test_page_loads_nothing_and_shows_markup_as_text(shops, tmp_path):
    markup = "<script>alert(1)</script> <img src=x> {{ 7 * 7 }}"
    frames = [pd.read_csv(path, dtype=str).assign(**{markup: markup}) for path in shops]
    for frame in frames:
        frame["id"] += markup

    match(*frames, processors={"clean": False}, out=tmp_path)

    page = Page(tmp_path)
    assert "svg" in page.tags
    assert page.tags.isdisjoint({"script", "img", "link"})
    assert page.attributes.isdisjoint({"src", "href"})
    assert markup in page.text["samples"]


def test_a_failed_audit_is_printed_and_reported_and_the_run_goes_on(machop, tmp_path):
    answers = pd.read_csv(EXAMPLES / "product_answers.csv", dtype=str).drop_duplicates("left_id")
    unlike = answers.head(40).assign(right_id=answers.right_id.tail(40).to_numpy(), label=1)
    unlike.to_csv(tmp_path / "labels.csv", index=False)

    status, stderr = machop(
        "match", *PRODUCTS, "--labels", tmp_path / "labels.csv", "--out", tmp_path
    )

    page = Page(tmp_path)
    assert status == 0
    assert "blocking_recall failed" in stderr
    assert "blocking_recall failed" in page.text["summary"]
    assert "(estimate)" not in page.text["blocking"]
    assert sum(id in page.text["labels"] for id in unlike.right_id) > 30


def test_contradicting_labels_are_named(shops, tmp_path):
    records = pd.concat(pd.read_csv(path, dtype=str) for path in shops)
    chain = [("001", "002", 1), ("002", "003", 1), ("001", "003", 0)]

    match(records, labels=labels(*chain, ("006", "06", 1), ("06", "006", 0)), out=tmp_path)

    both_ways, chained = Page(tmp_path).text["labels"].split("Labels that contradict other labels")
    assert "006" in both_ways
    assert "003" in chained
