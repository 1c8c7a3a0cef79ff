"""The page in a real browser, over real sessions. One long visit, since a browser is slow to start."""

import re

import pytest
from playwright.sync_api import expect

from byleave_console.search import record
from support.dashboard import chromium, start_dashboard
from support.origins import Origin
from support.tasks import started

MARKUP = "<img src=x onerror=\"document.title='run'\">\u202e\x1b[2J"
SHOWN = "<img src=x onerror=\"document.title='run'\">\\u202e\\x1b[2J"
FOREIGN = """async (url) => {
    const read = await fetch(`${url}api/sessions`, {credentials: "include"})
        .then(() => "read", () => "refused");
    await fetch(url + %r, {method: "POST", mode: "no-cors", body: '{"choice": "once"}'}).catch(() => {});
    return [read, document.cookie, sessionStorage.length, localStorage.length];
}"""


@pytest.mark.timeout(400)
def test_a_visit(project):
    task = started(project)
    with start_dashboard(project) as dashboard, chromium(project.home) as browser:
        page = browser.new_context(viewport={"width": 1200, "height": 800}).new_page()
        faults, asked = [], []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "status of 40" in said.text or faults.append(said))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(dashboard.url)
        expect(page.get_by_text("No session is running")).to_be_visible()
        assert dashboard.token not in page.url
        page.reload()

        answer_and_watch(project, dashboard, page)
        search_and_undo(project, page)
        review(project, task, page)

        assert not faults and page.locator("main img, dialog img").count() == 0
        assert {url.split("/")[2] for url in asked} == {f"127.0.0.1:{dashboard.port}"}
        stranger = page.context.new_page()
        stranger.goto(page.url)
        expect(stranger.get_by_text("This tab has no valid token")).to_be_visible()
    assert "Traceback" not in dashboard.stderr


def press(page, name):
    """In the dialog, if one is open."""
    page.locator("dialog[open], body:not(:has(dialog[open]))").get_by_role(
        "button", name=name, exact=True
    ).click()


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size({"width": 1200, "height": 800})
    return width == 360


def answer_and_watch(project, dashboard, page):
    with project.batch("--policy", "strict") as batch, Origin() as other:
        batch.send("write", path=f"{MARKUP}.py", content=f"def f(): # {MARKUP}\n")
        card = page.get_by_role("article", name="Byleave asks about write")
        expect(card.locator(".text.add")).to_have_text(f"def f(): # {SHOWN}")
        expect(card.locator(".t-k")).to_have_text("def")
        expect(card.locator("dd.strong")).to_have_text(f"{SHOWN}.py")
        expect(page).to_have_title("(1) Live · Byleave")
        assert fits_a_phone(page)

        other.pages["*"] = (b"<!doctype html>", 200, {"Content-Type": "text/html"})
        foreign, waiting = page.context.new_page(), dashboard.question()["id"]
        foreign.goto(f"http://127.0.0.1:{other.port}/")
        tried = foreign.evaluate(
            FOREIGN % f"api/questions/{waiting}/answer", f"http://127.0.0.1:{dashboard.port}/"
        )
        assert tried == ["refused", "", 0, 0] and dashboard.question()["id"] == waiting
        assert dashboard.token not in str([(each.path, str(each.headers)) for each in other.requests])
        foreign.close()

        card.get_by_label("A message").fill("yes, and say why")
        press(page, "No")
        assert "The user said no: yes, and say why" in str(batch.receive()["denials"])

        batch.send("write", path="ends while a message is typed", content="")
        expect(card).to_contain_text("ends while")
        card.get_by_label("A message").fill("")
        dashboard.api(f"questions/{dashboard.question()['id']}/answer", {"choice": "no"})
        assert batch.receive()["status"] == "denied"
        batch.send("write", path="new.txt", content="Needle\n")
        expect(card.last.get_by_role("button", name="Once")).to_be_enabled()
        expect(card.first).to_contain_text("This question has ended")
        page.keyboard.type("query")
        expect(card.first.get_by_label("A message")).to_have_value("query")
        page.get_by_role("heading", name="Live").click()
        expect(card).to_have_count(1)
        card.get_by_label(re.compile("all edits")).check()
        expect(card.get_by_role("button", name="Once")).to_be_disabled()
        expect(card.get_by_role("button", name="For the session")).to_be_enabled()
        page.keyboard.press("s")
        assert batch.receive()["status"] == batch.call("write", path="more.txt", content="")["status"] == "ok"

        batch.send("bash", command="sleep 600", background=True)
        expect(
            page.get_by_role("article", name="about bash").get_by_role("button", name="Once")
        ).to_be_enabled()
        page.keyboard.type("qy")
        job, session = batch.receive()["job"], page.locator(".session")
        expect(session.locator(".stats")).to_contain_text("5calls2denials")
        expect(session.locator(".item", has_text=job)).to_contain_text("sleep 600")
        assert fits_a_phone(page)
        press(page, "Stop job")
        expect(session.get_by_text("Stop job")).to_have_count(0)
        session.locator(".item", has_text="all edits").get_by_role("button", name="Revoke").click()
        expect(session.get_by_text("all edits")).to_have_count(0)
        session.get_by_role("link", name="Policy").click()
        expect(page.get_by_label("Policy")).to_contain_text('extends = "strict"')
        page.keyboard.press("1")
        batch.send("write", path="asks again", content="")
        expect(card).to_be_visible()
        press(page, "Stop")
        press(page, "Stop the session")
        expect(page.get_by_text("No question is waiting")).to_be_visible()
    assert batch.status == 143


def search_and_undo(project, page):
    page.keyboard.press("4")
    expect(page.locator(".denial").last).to_contain_text(f"{SHOWN}.py")
    assert fits_a_phone(page)
    page.keyboard.press("3")
    expect(page.locator(".call")).to_have_count(7)
    page.keyboard.press("/")
    page.keyboard.insert_text("needle")
    expect(page.locator(".call")).to_have_count(1)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    press(page, "Undo this call…")
    expect(page.locator("dialog .text.del")).to_have_text("Needle")
    (project.root / "new.txt").write_text("Mine\n")
    press(page, "Undo")
    expect(page.locator("dialog[open]")).to_contain_text("new.txt has changed since the call")
    assert (project.root / "new.txt").read_text() == "Mine\n"
    (project.root / "new.txt").write_text("Needle\n")
    page.keyboard.press("Escape")
    page.locator(".call").click()
    press(page, "Undo this call…")
    press(page, "Undo")
    expect(page.get_by_text("Undone.")).to_be_visible()
    assert not (project.root / "new.txt").exists()
    page.keyboard.press("Escape")


def review(project, task, page):
    task.edit(
        "sed -i s/^2$/two/ a.txt; git commit -qam 'Spell two'; mkdir src; git mv b.txt src/; echo 1 > new.py"
        "; touch src/$'\\xff\\n'"
    )
    tried = [(None, "baseline", 9), (0, "failed", None), (0, "improved", 4)]
    candidates = [
        record.Candidate(id=n, parent=p, status=s, score=v, idea=MARKUP) for n, (p, s, v) in enumerate(tried)
    ]
    asked = {
        "task": "t",
        "goal": "Faster",
        "score_command": "a",
        "holdout_command": "b",
        "holdout_files": [],
        "edit": [],
    }
    search = record.Search(
        version=1, minimise=True, attempts=2, best=2, candidates=candidates, status="won", **asked
    )
    record.write(task.tree.parents[1], search)
    with task.session() as agent:
        agent.send("hand_back", summary=MARKUP)
        page.get_by_role("link", name="1 question waiting").click()
        expect(page.locator(".question .subject")).to_have_text(SHOWN)
        page.get_by_label("Apply all listed files").uncheck()
        expect(page.get_by_role("button", name="Apply 0 files")).to_be_disabled()
        press(page, "No")
        assert agent.receive()["status"] == "denied"
    page.get_by_role("link", name="Tasks").click()
    page.get_by_role("link", name=re.compile("1 commit")).click()
    expect(page.get_by_text("Spell two")).to_be_visible()
    first, second = (float(dot.get_attribute("cy")) for dot in page.locator(".plot .score").all())
    assert first < second
    expect(page.locator("td.idea").first).to_have_text(SHOWN)
    press(page, "Side by side")
    expect(page.locator(".split .text.del + .no + .text.add")).to_have_text("two")
    assert fits_a_phone(page)

    task.edit("echo 2 > new.py")
    page.get_by_label("Apply a.txt").uncheck()
    press(page, "Apply 3 files…")
    expect(page.get_by_role("alert").filter(has_text="changed since that diff")).to_be_visible()
    assert not (project.root / "new.py").exists()

    press(page, "Apply 3 files…")
    expect(page.locator("dialog .question")).to_contain_text("b.txt to src/b.txt")
    press(page, "Apply")
    expect(page.get_by_text("Applied the task t: 4 files changed.")).to_be_visible()
    assert project.git("status", "--short") == " D b.txt\n?? more.txt\n?? new.py\n?? src/\n"
    assert (project.root / "new.py").read_text() == "2\n"

    press(page, "Drop…")
    expect(page.locator("dialog")).to_contain_text("1 changed file, 1 commit")
    task.edit("echo 3 > late.py")
    press(page, "Drop the task")
    expect(page.locator("dialog")).to_contain_text("changed meanwhile")
    page.keyboard.press("Escape")
    press(page, "Sync")
    expect(page.get_by_text("Synced: 1 file changed")).to_be_visible()
    press(page, "Drop…")
    press(page, "Drop the task")
    expect(page.get_by_text("There is no task")).to_be_visible()
