"""Where a session works and with which options: its workspace, its task, and our own folders."""

from byleave_broker.base import task_view
from byleave_broker.base.folders import config_folder, find_workspace, state_folder, workspace_state
from byleave_broker.base.options import Options
from byleave_broker.base.paths import inside, shown
from byleave_broker.base.task_view import on_host, persons_path
from byleave_broker.sandbox.inotify import Inotify
from byleave_broker.tasks import entering
