"""Sockets through which a person, from another terminal, answers and manages live sessions."""
