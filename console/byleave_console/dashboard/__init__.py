"""`byleave dashboard`: a process of its own, and a client of the brokers. `static` holds the page."""
