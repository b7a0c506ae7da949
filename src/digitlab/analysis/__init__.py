"""What a trained model does: its answers, its mistakes and its insides."""
