"""The node's page in a real browser, and awkward names in every output."""

import csv
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import build
from support.drill import make_sides, report, run_together
from support.tools import lacking, need
from support.waiting import wait_for

PREFIX = "/nodes/one"


@pytest.fixture(scope="module")
def browser():
    try:
        from selenium import webdriver
    except ImportError:
        lacking("python3-selenium")
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "window-size=1280,1000", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    service = webdriver.chrome.service.Service(need("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


@pytest.fixture
def prefixed_url(exporter):
    """The exporter behind a proxy that serves it only under a path prefix."""
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(f"{PREFIX}/"):
                return self.send_error(404)
            response = exporter.get(self.path.removeprefix(PREFIX))
            self.send_response(response.status)
            for name in ["Content-Type", "Content-Security-Policy"]:
                self.send_header(name, response.headers[name])
            self.end_headers()
            self.wfile.write(response.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{PREFIX}/"
        server.shutdown()


def find(browser, selector):
    return browser.find_element("css selector", selector)


def follow(browser, link):
    """A click may return before the next page has loaded."""
    before = browser.current_url
    link.click()
    wait_for(lambda: browser.current_url != before and browser.execute_script(
        "return document.readyState") == "complete", "the next page")


def test_a_drill_down_under_load(node, exporter, cgroup, browser, prefixed_url, tmp_path):
    mutex, rwsem = sides = make_sides(cgroup)
    run_together(node, sides)
    with node.start_workload("storm", kind="dup", hold=True), \
            node.start_workload("known", lock="pipe", hold=True):
        exporter.wait_for(lambda scrape: scrape.total(
            "klock_stuck_wait_seconds", lock="pipe_inode_info.mutex"), "the stuck wait")
        browser.get(prefixed_url)
    assert "pipe_inode_info.mutex, held by klock-owner" in find(browser, ".notice.bad").text
    assert "pipe_write" in find(browser, "#in-flight").text
    assert {mutex.lock, rwsem.lock} <= set(find(browser, "#locks").text.split())
    assert "spin is only estimated" in find(browser, "#blind").text

    colours = set()
    for scheme in ["light", "dark"]:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        colours.add(find(browser, "body").value_of_css_property("background-color"))
        browser.save_screenshot(str(tmp_path / f"{scheme}.png"))
    assert len(colours) == 2

    follow(browser, find(browser, "#locks").find_element("link text", mutex.lock))
    assert browser.current_url == f"{prefixed_url}?lock={mutex.lock}"
    find(browser, "#slowest summary b").click()
    for section, expected in [
        ("slowest", mutex.owner_frame), ("slowest", mutex.frame), ("threads", mutex.waiter_comm),
        ("owner-threads", mutex.owner_comm), ("cgroups", mutex.waiters.path),
        ("owner-cgroups", mutex.owners.path), ("owners", mutex.owner_frame),
        ("waiters", mutex.frame),
    ]:
        assert expected in find(browser, f"#{section}").text, section
    assert "rwsem-" not in find(browser, "body").text

    follow(browser, find(browser, "#cgroups").find_element("link text", mutex.waiters.path))
    follow(browser, find(browser, ".chip"))  # takes the lock away, and leaves the cgroup
    assert browser.current_url == f"{prefixed_url}?cgroup={mutex.waiters.path}"
    assert browser.get_log("browser") == []
    follow(browser, find(browser, "nav").find_element("link text", "Slow API"))
    assert '"in_flight"' in find(browser, "body").text


# A thread's name has 15 bytes, so the last is cut inside a character. No cgroup's has a newline.
NAMES = ['a"b\'c\\d;e', "x\ny\x1b[2J", "<script>x()", "=1+2", "ééééééééé"]


def test_awkward_names_stay_text(node, exporter, cgroup, browser):
    children = [cgroup.child(name.replace("\n", "\r")) for name in NAMES[:-1]]
    children.append(cgroup.child(os.fsdecode(NAMES[-1].encode()[:15])))
    comms = [*NAMES[:-1], "ééééééé\ufffd"]
    paths = [f"{cgroup.path}/{comm}".replace("\n", "\r") for comm in comms]
    script = ('w=$1; shift; while [ $# != 0 ]; do "$w" known --ms=20 --waiter-comm="$1" '
              '--owner-comm="$1" --waiter-cgroup="$2" > /dev/null; shift 2; done')
    command = ["--", "sh", "-c", script, "sh", build.workload(node.architecture),
               *[word for name, child in zip(NAMES, children) for word in (name, child.directory)]]

    def output(*options):
        return report(node, "-t", "--lock-cgroup", "-L", "f_pos_lock", *options, *command).output

    table = output("-q")
    assert len(table.splitlines()) == len(NAMES) and table.replace("\n", "").isprintable()
    rows = list(csv.DictReader(output("-x", ";").splitlines(), delimiter=";"))
    assert {row["comm"] for row in rows} == {
        'a"b\'c\\\\d;e', "x\\ny\\u001b[2J", "<script>x()", "'=1+2", comms[-1]}
    assert {row["comm"] for row in json.loads(output("--json"))["rows"]} == set(comms)

    exporter.settle()
    assert set(paths) <= set(exporter.scrape().by("cgroup", "klock_cgroup_wait_seconds_total"))
    waits = exporter.get("/api/v1/slow?lock=f_pos_lock").json()["waits"]
    assert {(wait["waiter"]["comm"], wait["waiter"]["cgroup"])
            for wait in waits} >= set(zip(comms, paths))

    browser.get(f"{exporter.url}/?lock=f_pos_lock&limit=100")
    assert not browser.find_elements("css selector", "script")
    for comm in comms:
        assert comm.replace("\n", "␊").replace("\x1b", "␛") in find(browser, "#threads").text
    follow(browser, find(browser, "#cgroups").find_element("partial link text", "<script>"))
    assert {name.text for name in browser.find_elements("css selector", "#threads bdi")} == {
        "<script>x()"}
    assert not browser.find_elements("css selector", "script")
