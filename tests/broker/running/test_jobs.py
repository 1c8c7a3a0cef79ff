import os
import signal

from support.processes import command_line, descendants, eventually


def sleepers(batch):
    return [pid for pid in descendants(batch.process.pid) if command_line(pid).startswith("sleep")]


def test_a_timeout_keeps_the_output_and_leaves_no_process(project):
    with project.batch("--policy", "dev") as batch:
        batch.bash("true")
        result = batch.bash("echo begun; sleep 400 | cat", timeout_secs=2)
        assert (result["status"], result["output"]) == ("timeout", "begun\n")
        assert sleepers(batch) == []
    assert batch.status == 124


def test_a_process_left_behind_is_ended_and_the_result_says_so(project):
    with project.batch("--policy", "dev") as batch:
        result = batch.bash("sleep 400 &")
        assert result["status"] == "ok"
        assert "background = true" in result["notes"][0]
        assert sleepers(batch) == []


def test_cut_output_gives_true_counts_and_can_be_paged(project):
    with project.batch("--policy", project.policy("[limits]\noutput_bytes = 16384", "dev")) as batch:
        result = batch.bash("seq 1 400000")
        page = batch.call("job_output", job=result["job"], offset=199999, limit=2)
        following = batch.call("job_output", job=result["job"], limit=1)
    assert result["output"].startswith("1\n2\n")
    assert result["output"].endswith("\n400000\n")
    assert "2,672,511 of 2,688,895 bytes left out" in result["output"]
    assert (page["output"], following["output"]) == ("200000\n200001\n", "200002\n")


def test_a_background_server_serves_the_next_call_until_it_is_stopped(project):
    project.write("site/index.html", "cider")
    with project.batch("--policy", "dev") as batch:
        job = batch.bash("python3 -u -m http.server 8123 --bind 127.0.0.1 -d site", background=True)["job"]
        eventually(lambda: "Serving" in batch.call("job_output", job=job, offset=0)["output"])
        assert batch.bash("curl -sS http://127.0.0.1:8123/")["output"] == "cider"
        assert batch.call("job_stop", job=job)["status"] == "ok"
        assert batch.bash("curl -fsS http://127.0.0.1:8123/")["status"] == "failed"
        assert batch.call("job_output", job=job)["data"]["running"] is False
        assert batch.call("job_output", job="j999")["status"] == "failed"


def test_a_background_job_reports_its_end_and_ends_with_the_session(project):
    with project.batch("--policy", "dev") as batch:
        job = batch.bash("echo done; exit 3", background=True)["job"]
        eventually(lambda: not batch.call("job_output", job=job)["data"]["running"])
        result = batch.call("job_output", job=job, offset=0)
        batch.bash("sleep 400", background=True)
        [sleeper] = eventually(lambda: sleepers(batch))
    assert (result["output"], result["exit_code"]) == ("done\n", 3)
    assert command_line(sleeper) == ""


def test_a_crashed_cell_fails_its_call_and_the_session_goes_on(project):
    with project.batch("--policy", "dev") as batch:
        batch.send("exec", command="sleep", args=["400"])
        [sleeper] = eventually(lambda: sleepers(batch))
        cell = [pid for pid in descendants(batch.process.pid) if sleeper in descendants(pid)][-1]
        os.kill(cell, signal.SIGKILL)
        crashed = batch.receive()
        assert (crashed["status"], "sandbox crashed" in crashed["output"]) == ("failed", True)
        assert batch.bash("echo alive")["output"] == "alive\n"


def test_scratch_space_is_the_sessions_own_for_every_tool(project):
    name = f"/tmp/crate-count-{os.getpid()}"
    with project.batch("--policy", "dev") as batch:
        assert batch.bash(f"mktemp -d && echo 5 > {name} && cat {name}")["output"].endswith("\n5\n")
        assert batch.call("edit", path=name, old_string="5", new_string="6")["status"] == "ok"
        assert batch.bash(f"cat {name}")["output"] == "6\n"
        assert not os.path.exists(name)
    assert project.call("bash", command=f"cat {name}")["status"] == "failed"


def test_a_line_longer_than_a_page_can_be_read_to_its_end(project):
    project.write("big.json", text := "[" + '"crème",' * 400 + "]\nend\n")
    with project.batch("--policy", project.policy("[limits]\noutput_bytes = 1024", "dev")) as batch:
        job = batch.bash("cat big.json")["job"]
        pages = [batch.call("job_output", job=job) for _ in range(5)]
    assert "".join(page["output"] for page in pages) == text
    assert "The line goes on: call again with no offset." in pages[0]["notes"]
    assert [page["data"]["next_offset"] for page in pages] == [0, 0, 0, 2, 2]
