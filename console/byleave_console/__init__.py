"""Fronts over a broker session. None of them decides or runs anything itself."""
