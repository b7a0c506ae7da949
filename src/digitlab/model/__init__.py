"""The network in NumPy: its layers, activations, initial weights, loss and input transforms."""
