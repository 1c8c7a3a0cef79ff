"""Tasks: lasting private copies of a workspace, and the way back from them."""
