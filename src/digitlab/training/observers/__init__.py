"""What watches a run as it trains."""
