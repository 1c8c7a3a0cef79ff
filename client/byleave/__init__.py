"""The public Python API of Byleave. No other package of the distribution is public."""
