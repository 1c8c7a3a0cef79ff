"""`byleave service`: brokers that stay resident between calls. `handover` is the caller's half."""
