"""Turns the bytes of each format into arrays, tables or pictures."""
