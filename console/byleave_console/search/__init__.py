"""`byleave task search`: the agent tries ideas in forks of a task, and two commands judge them."""
