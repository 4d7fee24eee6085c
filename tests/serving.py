"""The labelling page's server and a browser, for tests."""

import json
import shutil
import socket
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from machop_pipeline.orchestration.serving import page_server
from machop_pipeline.resources.project import Project

QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def eventually(question, seconds=300):
    deadline = time.monotonic() + seconds
    while not (answer := question()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return answer


def post(port, path, body, **headers):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        sent = {"Content-Type": "application/json"} | headers
        connection.request("POST", path, json.dumps(body), sent)
        reply = connection.getresponse()
        return reply.status, json.load(reply)


class Client:
    def __init__(self, port, task="products"):
        self.port, self.task, self.url = port, task, f"http://127.0.0.1:{port}/?task={task}"

    def call(self, name, status=200, **body):
        got, answer = post(self.port, f"/api/{name}", {"task": self.task} | body)
        assert got == status, answer
        return answer

    def deal(self, client="ann", origin="queue", count=5):
        return self.call("deal", client=client, origin=origin, keep=[], count=count)["cards"]

    def label(self, card, label, **more):
        named = {name: card[name] for name in ("pair", "origin", "chance")}
        return self.call("label", label=label, **named, **more)


@contextmanager
def serving(folder, task="products"):
    server = page_server(Project.open(folder))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield Client(listener.getsockname()[1], task)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("the browser tests need Chromium, and none is on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER)
        with closing(browser):
            yield browser


@contextmanager
def tab(browser, url):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        yield page
        assert errors == []


def shown_pair(page):
    page.wait_for_selector(".head b")
    return tuple(page.locator(".head b").all_inner_texts())


def answer(page, key):
    """Press the key as one who has read the pair, and return that pair."""
    pair = shown_pair(page)
    page.wait_for_timeout(150)
    page.keyboard.press(key)
    return pair
