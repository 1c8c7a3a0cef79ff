"""`byleave notify`: tells an absent person what waits, and takes answers from their phone."""
