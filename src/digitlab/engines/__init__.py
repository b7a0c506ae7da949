"""Engines do the arithmetic, and nothing else: see protocol.py."""
