"""What the ledger holds, as people and programs read it."""
