"""The one epoch loop, and what it records."""
