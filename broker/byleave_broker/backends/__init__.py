"""The ways to enforce a profile, and the choice between them."""
