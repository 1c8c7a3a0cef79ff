import pytest

from support.browser import open_browser
from support.ledgers import record_hostile, record_work

PHONE = 360
SHOWN = "[...document.querySelectorAll('#timeline > details')].filter(e => e.offsetHeight).map(e => e.id)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


def load(browser, project):
    page = project.outside / "report.html"
    assert project.run("report", "--out", page).returncode == 0
    browser.open(page, PHONE)
    return page


def choose(browser, name, value):
    browser.evaluate(f"{name}.value = '{value}'; {name}.dispatchEvent(new Event('input', {{bubbles: true}}))")
    return browser.evaluate(SHOWN)


def test_the_timeline_is_filtered_and_a_denial_leads_to_its_call(browser, project):
    record_work(project)
    load(browser, project)
    assert browser.evaluate(SHOWN) == ["", "c1", "c2", "c3", "c4", ""]
    assert '[allow] write = [".envrc"]' in browser.evaluate("document.body.innerText")
    browser.evaluate("search.focus()")
    browser.send("Input.insertText", text="NEEDLE")
    assert browser.evaluate(SHOWN) == ["c1", "c3"]
    assert choose(browser, "tool", "edit") == ["c3"]
    browser.evaluate("document.querySelector('.denial a').click()")
    assert browser.evaluate("c4.open && count.value") == "6 of 6"
    views = {view: choose(browser, "view", view) for view in ("denied", "failed", "changed", "asked")}
    assert views == {"denied": ["c4"], "failed": ["c2"], "changed": ["c3"], "asked": []}
    colours = "['.add', '.cut', 'body'].map(each => getComputedStyle(document.querySelector(each)).color)"
    assert len(set(browser.evaluate(colours))) == 3


def test_recorded_markup_stays_text_and_the_page_fits_a_phone(browser, project):
    record_hostile(project)
    page = load(browser, project)
    browser.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert browser.evaluate("document.title").startswith("Byleave")
    assert browser.evaluate("document.querySelectorAll('script, img, i').length") == 1
    assert "</pre></script><script>document.title='run'</script>" in browser.evaluate("c1.innerText")
    assert r"\x1b[2J\x00\r\u202e" in browser.evaluate("c1.innerText")
    assert browser.evaluate("[document.documentElement.scrollWidth, innerWidth]") == [PHONE, PHONE]
    assert [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")] == [page.as_uri()]
    assert browser.seen("Log.entryAdded") + browser.seen("Runtime.exceptionThrown") == []
