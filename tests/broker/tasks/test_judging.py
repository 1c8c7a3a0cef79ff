"""Which paths of an apply need more than the review's own yes."""

import os
from unittest import mock

from byleave_broker.base.options import Options
from byleave_broker.settings.load import load
from byleave_broker.tasks import transfer
from byleave_broker.tasks.differences import comparing
from byleave_broker.tasks.judging import objections
from byleave_broker.tasks.task import existing
from byleave_policies.grants import Grants
from support.tasks import started


def test_files_links_and_earlier_commits_are_judged_by_the_workspaces_rules(project):
    task, root = started(project), str(project.root)
    rules = project.policy('[deny]\nwrite = ["denied"]\n[ask]\nwrite = ["asked"]', "default")

    def verdicts(plan, *args):
        with mock.patch.dict(os.environ, project.env, clear=True), comparing(existing(root, "t")) as found:
            rulings = objections(plan(found, *args), load(Options(root, rules)).policy, Grants(), "hand_back")
        return {os.path.relpath(each.facet.resource, root): each.verdict for each in rulings}

    assert verdicts(transfer.to_workspace) == {}
    task.edit("touch plain denied; ln -s x .github; git add .; git commit -qm in; git rm -q denied .github")
    task.edit("git commit -qm out; touch asked")
    in_commits = {"denied": "deny", ".github": "ask"}
    assert verdicts(transfer.to_workspace) == in_commits | {"asked": "ask"}
    assert verdicts(transfer.to_branch, "side") == in_commits
    assert verdicts(transfer.to_workspace, ["plain"]) == {}
