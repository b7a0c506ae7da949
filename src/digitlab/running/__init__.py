"""Prepares runs and trains them, in the same way whether alone or in a study."""
