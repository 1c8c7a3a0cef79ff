"""Installing skills: where they come from, and the ones that come with Byleave."""
