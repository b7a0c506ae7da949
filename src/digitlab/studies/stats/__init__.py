"""Paired statistics of a study's runs. They return numbers, which views/ puts into words."""
