"""Byleave as a PreToolUse hook of Claude Code."""
