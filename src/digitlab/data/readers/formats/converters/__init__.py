"""Scripts that convert the formats which digitlab does not read.

They are printed for the user to run, and never imported, so each must stand alone. Its `convert`
has no blank line in it, since that would end the function when it is pasted at Python's prompt.
"""
