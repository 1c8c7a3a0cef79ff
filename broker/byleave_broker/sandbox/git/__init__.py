"""What git needs in a cell."""
