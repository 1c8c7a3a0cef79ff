"""The kernel's means of confinement."""
