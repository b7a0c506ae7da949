VERSION = "0.3.0"

# Rises whenever the same settings would give other numbers, so that older runs are not reused.
NUMERICS = 1
