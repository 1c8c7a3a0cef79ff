"""The work behind `byleave policy` and `byleave init`."""
