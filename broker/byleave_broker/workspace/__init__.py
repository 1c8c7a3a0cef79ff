"""What is in the workspace, what changed, and how to take a change back."""
