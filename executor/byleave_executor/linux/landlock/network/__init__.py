"""A network of a job's own, where there are no namespaces: its cell makes, binds and connects each socket."""
