"""The laws, the generators and oracles that they draw on, and the judge of foreign backends."""
