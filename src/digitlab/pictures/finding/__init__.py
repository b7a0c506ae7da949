"""Finds the ink in a picture, and separates the writing from its surroundings."""
