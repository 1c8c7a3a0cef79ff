"""What the Linux back ends share: the executor and its cells."""
