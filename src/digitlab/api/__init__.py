"""The verbs and objects that Python users hold. The command line calls the same ones."""
