"""`byleave serve`: one broker for many peers, each with a session of its own."""
