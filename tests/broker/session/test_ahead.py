import os
import shutil
from unittest import mock

import trio

from byleave_broker.backends.linux.pool import Pool
from byleave_broker.base.options import Options
from byleave_broker.calls.approvers import nobody
from byleave_broker.session.ahead import Ahead
from byleave_broker.session.broker import open_broker


async def test_a_cell_that_is_made_ahead_is_new_and_is_used_only_if_it_still_fits(project):
    options = Options(str(project.root), "dev")
    project.write("look.sh", "ls /tmp | grep -x left; touch /tmp/left; cat sub/.env 2>/dev/null; echo end")

    async def look():
        """The output, and how many cells it had to wait for."""
        with mock.patch.object(Pool, "_make", autospec=True, side_effect=Pool._make) as make:
            async with ahead.session(options, nobody) as session:
                result = await session.call("exec", {"command": "sh", "args": ["look.sh"]})
        await ahead.prepare()
        return result.output, make.call_count

    with mock.patch.dict(os.environ, project.env, clear=True):
        async with open_broker(options) as broker:
            ahead = Ahead(broker)
            assert [await look(), await look()] == [("end\n", 1), ("end\n", 0)]
            project.write("sub/.env", "KEY=hunter2\n")
            output, made = await look()
            assert ("hunter2" in output, "KEY" in output, made) == (False, True, 1)
            project.git("commit", "-qm", "first", "--allow-empty")
            project.git("worktree", "add", "-q", str(project.base / "linked"))
            await look()
            await trio.sleep(0.03)  # A file that has only just changed is always in doubt.
            assert [(await look())[1], (await look())[1]] == [0, 0]
            shutil.rmtree(project.base / "linked")  # Git's guard must know, and the watcher does not see it.
            assert (await look())[1] == 1
            project.write("byleave.toml", 'version = 1\n[deny]\nexecute = ["sh look.sh"]\n')
            assert (await look())[0].startswith("Denied")  # Although the last session's yes was kept.
            project.write("byleave.toml", 'version = 1\n[deny]\nread = ["look.sh"]\n')
            assert "end" not in (await look())[0].split()
            await ahead.close()
    assert not os.listdir(project.base / "byleave/state/scratch")
