def test_a_hidden_outside_file_is_named_with_the_narrowest_grant(project):
    (project.outside / "rates.txt").write_text("4")
    project.write("report.py", "open('../outside/rates.txt')")
    project.write("typo.py", "open('../outside/rats.txt')")
    with project.batch("--policy", "dev") as batch:
        [denial] = batch.bash("python3 report.py")["denials"]
        assert batch.bash("python3 typo.py")["denials"] == []
    path = f"{project.outside}/rates.txt"
    assert (denial["nature"], denial["resource"], denial["observed"]) == ("read", path, False)
    assert f'needs = {{"read": ["{path}"]}}' in denial["fix"]
    assert batch.status == 1


def test_a_hidden_error_is_never_called_unblocked(project):
    project.write("Makefile", "bundle:\n\t@sh bundle.sh\n")
    project.write("bundle.sh", "(echo x > ../outside/b) 2>/dev/null || exit 1")
    result = project.call("bash", command="make bundle")
    assert result["status"] == "failed"
    assert "could not be observed" in result["notes"][-1]


def test_a_search_that_meets_a_mask_says_what_was_left_out(project):
    project.write(".env", "PRESS_KEY=made-up-111\n")
    project.write("app.py", "PRESS_KEY\n")
    result = project.call(
        "bash", project.policy('[allow]\nexecute = ["grep *"]'), command="grep -rn PRESS_KEY ."
    )
    assert "app.py:1:PRESS_KEY" in result["output"]
    assert "made-up" not in str(result)
    assert [denial["resource"] for denial in result["denials"]] == [".env"]
