"""Pure decisions: rules, shell analysis, templates and grants."""
