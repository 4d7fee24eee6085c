import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from projects import DATA, PRODUCTS, pairs_of, rows_of, run_once
from serving import Client, answer, chromium, post, serving, shown_pair, tab

from machop_pipeline.runtime.label_store import LabelStore
from machop_pipeline.web import leases
from machop_pipeline.web.cards import outline

ANSWERS = pairs_of(DATA / "product_answers.csv")
SCRIPT = "<script>document.title=1</script>"
MARKUP = f'<img src=x onerror="document.title=1">{SCRIPT}'
TASKS = {
    "products": PRODUCTS | {"labels": "product_labels.csv"},
    "people": {"left": "people.jsonl"},  # nested, in one collection, with row numbers as ids
}


def write_people(folder):
    people = (
        {"name": f"{row['name']} {MARKUP}", MARKUP: [{"town": row["town"], "at": row["address"]}]}
        for row in rows_of(DATA / "suppliers.csv")[:60]
    )
    (folder / "people.jsonl").write_text("".join(json.dumps(one) + "\n" for one in people))


finished_once, finished = run_once(TASKS, prepare=write_people)


@pytest.fixture
def store(finished):
    return LabelStore(finished.root / "machop-labels/labels.sqlite")


@pytest.fixture
def client(finished):
    with serving(finished.root) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def given(store, task="products"):
    """What was said on the page, in order."""
    rows = (row for row in store.history(task).to_pylist() if row["origin"] != "outside")
    return [((row["left_id"], row["right_id"]), row["label"]) for row in rows]


def test_an_acknowledged_label_survives_a_kill(finished, store):
    program = (
        "import socket; from machop_pipeline.orchestration.serving import Project, page_server\n"
        "listener = socket.create_server(('127.0.0.1', 0))\n"
        "print(listener.getsockname()[1], flush=True); page_server(Project.open()).run([listener])"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as server:
        try:
            client = Client(int(server.stdout.readline()))
            cards = client.deal()
            for card in cards:
                client.label(card, 1)
        finally:
            server.kill()

    assert given(store) == [(tuple(card["ids"]), 1) for card in cards] != []


def test_two_labellers_get_different_pairs_and_the_history_names_them(client, store):
    def work(name):
        done = []
        for _ in range(5):
            for card in client.deal(name, count=3):
                client.label(card, 0, author=name)
                done.append(tuple(card["ids"]))
        return done

    with ThreadPoolExecutor(2) as pool:
        ann, bo = pool.map(work, ["Ann", "Bo"])

    assert len({*ann, *bo}) == 30
    history = store.history("products").to_pylist()
    for name, done in (("Ann", ann), ("Bo", bo)):
        assert [(r["left_id"], r["right_id"]) for r in history if r["author"] == name] == done


def test_the_pairs_of_someone_who_has_left_are_dealt_again(client, monkeypatch):
    held = client.deal("ann")
    assert client.deal("bo") != held

    monkeypatch.setattr(leases, "SECONDS", 0)
    assert client.deal("bo") == held


def test_sending_twice_is_harmless_and_undo_spares_a_later_label(client, store):
    [card] = client.deal(count=1)
    assert [client.label(card, 1)["changed"] for _ in range(2)] == [1, 0]
    assert [client.label(card, None, replacing=1)["changed"] for _ in range(2)] == [1, 0]

    client.label(card, 0, author="Bo")
    assert "Bo" in client.label(card, None, replacing=1, status=409)["error"]
    assert [label for _, label in given(store)] == [1, None, 0]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example", "Origin": "http://localhost.elsewhere.example"},
        {"Content-Type": "text/plain"},
    ],
)
def test_other_origins_and_hosts_are_refused(client, store, headers):
    pair = {"left_id": "00001", "right_id": "L10030"}
    body = {"task": "products", "pair": pair, "label": 1, "origin": "queue"}

    assert post(client.port, "/api/label", body, **headers)[0] == 403
    assert given(store) == []
    assert post(client.port, "/api/label", body, Origin=f"http://127.0.0.1:{client.port}")[0] == 200


def test_bad_calls_are_told_why(client):
    [card] = client.deal(count=1)

    assert "label" in client.label(card, 7, status=400)["error"]
    assert "other" in client.label(card, 1, task="other", status=422)["error"]


def test_audit_labels_keep_their_chance_and_give_an_estimate(client, store):
    cards = client.deal(origin="audit", count=25)
    assert not any("score" in card for card in cards)
    for card in cards:
        client.label(card, int(tuple(card["ids"]) in ANSWERS))
    changed = client.call("earlier")["cards"][0]
    client.label(changed, 1 - changed["label"])

    stored = [row for row in store.current("products").to_pylist() if row["origin"] == "audit"]
    assert sorted(row["chance"] for row in stored) == sorted(card["chance"] for card in cards)
    audit = client.call("state")["audit"]
    assert audit["labels"] == 25
    assert 0 < audit["estimate"]["precision"]["low"] < audit["estimate"]["precision"]["high"] <= 1


def test_a_match_found_by_search_is_listed_as_missed_and_reaches_the_results(client, finished):
    assert client.call("records", side="left", query="mp8116")["records"][0]["id"] == "00001"
    card = client.call("partners", side="left", id="00001", query="L10030")["cards"][0]
    assert (card["origin"], card["candidate"]) == ("search", False)
    client.label(card, 1)

    assert client.call("earlier", query="L10030", show="match")["cards"][0]["key"] == card["key"]
    missed = client.call("missed")
    assert ["00001", "L10030"] in [card["ids"] for card in missed["cards"]]
    [blocker] = missed["blockers"]
    assert blocker["candidates"][0] == finished.status()["counts"]["pair_features"]["pairs"]
    before = client.call("state")
    assert before["health"]["state"] == "behind"

    finished.run()
    after = client.call("state")
    assert ("00001", "L10030") in finished.matches()
    assert after["health"]["state"] == "current" and after["version"] != before["version"]


def test_a_wrong_label_is_disputed_until_it_is_corrected(client, finished):
    wrong = max(ANSWERS - pairs_of("product_labels.csv"))
    finished.import_labels((*wrong, 0))
    finished.run()

    def disputed():
        return {tuple(card["ids"]): card for card in client.call("disputed")["cards"]}

    client.label(disputed()[wrong], 1)
    assert wrong not in disputed()


def test_a_failed_rerun_is_shown_and_labelling_goes_on(client, finished):
    client.deal()
    (finished.root / "listings.csv").write_text("id,title\nA7,one\nA7,two\n")
    finished.run(status=2)

    assert "A7" in client.call("state")["health"]["problem"]
    assert client.deal()


def test_a_card_dealt_before_rows_shifted_labels_the_records_that_it_showed(client, finished):
    client.task, people = "people", finished.root / "people.jsonl"
    card = next(card for card in client.deal(count=30) if "0" not in card["ids"])
    lines = people.read_text().splitlines(keepends=True)
    lost = client.call("partners", side="left", id="0", query="")["cards"][0]
    people.write_text("".join(lines[1:]))
    finished.run()
    client.label(card, 1)
    client.label(lost, 0)

    gone, moved = client.call("earlier")["cards"]
    assert sorted(map(int, moved["ids"])) == sorted(int(id) - 1 for id in card["ids"])
    assert gone["fields"] is None and client.call("state")["gone"] == 1


def test_nested_records_keep_their_structure():
    record = {
        "jobs": [{"title": "Cook", "years": 3}, {"title": "Chef", "years": None}],
        "b": [1, 2],
    }

    assert outline(record) == "jobs:\n   • title: Cook\n      years: 3\n   • title: Chef\nb: 1 · 2"


def test_keys_label_and_undo_and_a_held_key_counts_once(browser, client, store):
    with tab(browser, client.url) as page:
        first, second, third = (answer(page, key) for key in "ynu")
        page.keyboard.press("z")
        assert shown_pair(page) == third
        page.wait_for_timeout(150)
        for _ in range(4):
            page.keyboard.down("y")
            page.wait_for_timeout(150)
        page.keyboard.up("y")
        fourth = shown_pair(page)
        page.get_by_role("button", name="No match").dblclick(delay=100)
        page.wait_for_selector("#saved.saved")
        page.keyboard.press("e")
        page.wait_for_selector(".why .reasons")

    labels = [(first, 1), (second, 0), (third, -1), (third, None), (third, 1), (fourth, 0)]
    assert given(store) == labels


def test_a_label_that_cannot_be_stored_is_shown_and_sent_again(browser, client, store):
    with tab(browser, client.url) as page:
        shown_pair(page)
        page.route("**/api/label", lambda route: route.abort())
        pair = answer(page, "y")
        assert "1 label not saved" in page.inner_text("#alert-saving")
        assert page.inner_text("#saved") == "Saving 1…" and given(store) == []

        page.unroute("**/api/label")
        page.wait_for_selector("#saved.saved")
        assert page.inner_text("#alerts") == "" and given(store) == [(pair, 1)]


def test_markup_in_records_is_text_in_every_view(browser, client, store):
    with tab(browser, Client(client.port, "people").url) as page:

        def shows_it_as_text(selector):
            assert SCRIPT in page.locator(selector).first.inner_text()
            assert page.locator("main img, main script").count() == 0

        page.fill("#author", MARKUP)
        page.keyboard.press("Enter")
        shows_it_as_text(".value")
        answer(page, "y")
        page.keyboard.press("e")
        page.wait_for_selector(".why .reasons")
        assert MARKUP in page.text_content(".why") and page.locator(".why img").count() == 0
        page.wait_for_selector("#saved.saved")
        page.click("text=Find a partner")
        shows_it_as_text(".found button")
        page.click(".found button")
        shows_it_as_text(".list .value")
        page.click("nav >> text=Negatives")
        page.wait_for_selector("text=Sampled negatives")
        shows_it_as_text(".list .value")
        page.click("nav >> text=History")
        page.wait_for_selector("text=Every label")
        shows_it_as_text(".trail")
        page.get_by_role("button", name="No match").click()
        page.wait_for_selector(".no-match[aria-pressed=true]")
        assert page.title() != "1"

    assert [label for _, label in given(store, "people")] == [1, 0]
