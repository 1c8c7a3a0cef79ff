"""Sets of changes to the workspace: their diffs, and applying them all or not at all."""
