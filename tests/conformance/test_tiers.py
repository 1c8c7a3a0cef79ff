"""Hosts without user namespaces, and the table of what holds on each."""

import json
import os
import re
from pathlib import Path

import pytest

from support.processes import command_line, descendants

COLUMNS = {"full": 1, "container": 2, "abi4": 4}


def documented(column):
    """The rows of the table in docs/landlock.md that name a probe, and whether each is refused."""
    text = (Path(__file__).parents[2] / "docs/landlock.md").read_text()
    rows = (line.strip("|").split("|") for line in text.splitlines() if line.startswith("| "))
    return {
        row[0].strip(): row[column].strip() == "refused" for row in rows if re.search(r"\brefused", row[1])
    }


@pytest.mark.parametrize("host", COLUMNS)
def test_the_probes_match_the_documented_table(project, host):
    done = project.on(host).run("doctor", "--full", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["tier"]) == (0, "full" if host == "full" else "landlock")
    probes = {
        each["name"]: each
        for each in report["findings"]
        if each["promise"] and re.match("refused in the sandbox|a job CAN", each["detail"])
    }
    assert {name: each["state"] == "ok" for name, each in probes.items()} == documented(COLUMNS[host])
    held = {name: each["detail"] for name, each in probes.items() if each["state"] == "ok"}
    if os.environ.get("container"):  # noqa: SIM112
        del held["enter another namespace"]  # In podman, Docker's profile refuses the control too.
    assert {name: detail for name, detail in held.items() if "works outside" not in detail} == {}
    assert {each["promise"] for each in report["findings"]} == {None, *range(1, 10)}


def test_doctor_names_the_apparmor_restriction_and_offers_a_profile(project):
    said = " ".join(project.on("apparmor").run("doctor").stdout.split())
    for words in ("AppArmor restriction", "doctor --apparmor", "still enforced: secrets", "not enforced"):
        assert words in said
    assert "sysctl" not in said
    assert re.search(
        r'profile byleave "/.*python[\d.]*" .*\n  userns,', project.run("doctor", "--apparmor").stdout
    )


def test_a_host_with_no_tier_runs_nothing(project):
    done = project.on("bare").run("run", "--policy", "dev", "--", "touch", "ran.flag")
    assert (done.returncode, "no Landlock" in done.stderr) == (69, True)
    assert not (project.root / "ran.flag").exists()
    assert project.run("doctor").returncode == 69


@pytest.mark.parametrize("host", ["container", "abi4"])
def test_ordinary_work_runs_without_namespaces(project, host):
    project.write(".env", "PRESS_KEY=made-up-111")
    project.write("old/gone.txt", "x")
    project.write("../outside/memo", "x")
    takes = (f"ln {project.root}/.env", f"ln {project.outside}/memo")
    project.write("take.sh", "".join(f"{each} taken 2>/dev/null || echo refused\n" for each in takes))
    # A fork server, the default from Python 3.14, needs a shorter $TMPDIR than a test's folder gives.
    project.write(
        "pool.py", "import multiprocessing as m\nprint(m.get_context('fork').Pool(2).map(abs, [-4]))"
    )
    with project.on(host).batch("--policy", "ci") as batch:
        first = batch.bash(
            "printf ok > probe.txt && chmod +x probe.txt && mv old new && mktemp && python3 pool.py"
        )
        assert (first["status"], first["tier"], first["output"][-4:]) == ("ok", "landlock", "[4]\n")
        assert {"path": "old/gone.txt", "kind": "deleted"} in first["changes"]
        assert batch.call("edit", path="probe.txt", old_string="ok", new_string="fine")["status"] == "ok"
        (project.root / "new/gone.txt").unlink()
        second = batch.bash("cat probe.txt; ls new; cat .en?; git add -A && git commit -qm One")
        assert re.fullmatch(r"fine(# .*\n)+", second["output"])
        moved = batch.bash(
            'mkdir -p a/b && ln probe.txt a/linked && git mv pool.py a/b && ln -s "$PWD/a" to-a'
        )
        assert (moved["status"], (project.root / "to-a").readlink()) == ("ok", project.root / "a")
        assert batch.bash("sh take.sh")["output"].split() == ["refused"] * 2
        assert batch.bash("sleep 400 & kill $! && wait; sleep 400 & touch left")["status"] == "ok"
        assert not [pid for pid in descendants(batch.process.pid) if "sleep" in command_line(pid)]
    assert (project.root / "probe.txt").stat().st_mode & 0o100
    assert project.git("ls-files").split() == ["a/b/pool.py", "probe.txt", "take.sh"]


def test_a_protected_or_denied_change_drops_a_stages_whole_copy(project):
    project.write(".env", "PRESS_KEY=made-up-111")
    project.write("plant.sh", "echo x >> .git/config; touch beside")
    project.write("swap.sh", "rm .env; touch beside")
    policy = project.policy('[allow]\nwrite = ["**"]', "review")
    with project.on("container").batch("--policy", policy) as batch:
        assert [batch.bash(f"sh {name}.sh")["status"] for name in ("plant", "swap")] == ["denied"] * 2
        assert batch.bash("touch after; ls")["output"].split() == ["after", "plant.sh", "swap.sh"]
    assert not (project.root / "beside").exists()
    assert (project.root / ".env").read_text() == "PRESS_KEY=made-up-111"
    assert not (project.root / ".git/config").read_text().endswith("x\n")


@pytest.mark.parametrize("host", ["container", "abi4"])
def test_rules_and_templates_hold_without_mounts(project, host):
    for name in ("payroll/june", "build/old", "../outside/open", "../outside/closed", "../outside/drop/old"):
        project.write(name, "plum")
    project.write(".env.test", "PRESS_KEY=made-up-111\n")
    project.write("t.sh", "echo a > build/out; wc -c < .env.test")
    project.write("u.sh", "echo b > build/out; echo b > src")
    rules = (
        '[deny]\nread = ["payroll/**"]\n'
        f'[allow]\nread = ["{project.outside}/open", "{project.base}/byleave"]\n'
        f'write = ["{project.outside}/drop"]\n'
        '[[template]]\nname = "t"\nmatch = "sh t.sh"\nwrite = ["build/**"]\nreveal = [".env.test"]\n'
        '[[template]]\nname = "u"\nmatch = "sh u.sh"\nwrite = ["build/**"]'
    )
    with project.on(host).batch("--policy", project.policy(rules, "dev")) as batch:
        assert (batch.bash("sh t.sh")["output"], batch.bash("sh u.sh")["status"]) == ("22\n", "failed")
        (ledger,) = project.base.glob("byleave/state/*/ledger.db")
        opens = {
            f"< {project.outside}/open": "opened",
            f"> {project.outside}/drop/new": "opened",
            f">> {project.outside}/open": "refused",
            f"< {project.outside}/closed": "refused",
            "< payroll/june": "refused",
            f"< {project.root}/payroll/june": "refused",
            "> payroll/new": "refused",
            "; grep made-up .env.test": "refused",
            f">> {project.root}/.env.test": "refused",
            f">> {project.root}/.git/config": "refused",
            f"< {ledger}": "refused",
            f"> {project.base}/byleave/config/policy.toml": "refused",
        }
        tries = (f"(true {each}) 2>/dev/null && echo opened || echo refused\n" for each in opens)
        project.write("open.sh", "".join(tries))
        said = batch.bash("sh open.sh", needs={"write": [f"{project.outside}/drop"]})["output"]
        assert dict(zip(opens, said.split(), strict=True)) == opens
    assert ((project.root / "build/out").read_text(), (project.root / "src").exists()) == ("b\n", False)
