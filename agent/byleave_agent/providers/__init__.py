"""The providers' protocols. These modules build requests and parse responses, and do no I/O."""
