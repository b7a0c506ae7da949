"""Prepares runs and trains them: one way, for a run alone and for a study's."""
