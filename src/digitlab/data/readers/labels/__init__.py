"""Gives images their labels, whatever their formats."""
