"""Seed-matched comparisons: plans, running them, and paired statistics."""
