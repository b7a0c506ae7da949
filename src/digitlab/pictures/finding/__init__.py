"""Finds the ink in a picture, and parts what was written from what lies around it."""
