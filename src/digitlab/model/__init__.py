"""What a network is and how it learns. Each activation and optimiser is defined here, once."""
