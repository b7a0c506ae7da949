"""Data in; a table, a figure or HTML out. The terminal, lab, reports and notebooks share these."""
