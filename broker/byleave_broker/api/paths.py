"""Where the workspace and our own folders are."""

from byleave_broker.base.folders import config_folder, find_workspace, state_folder, workspace_state
from byleave_broker.base.paths import inside, shown
