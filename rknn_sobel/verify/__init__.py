"""Checking and timing ops: the only code that sees all backends."""
