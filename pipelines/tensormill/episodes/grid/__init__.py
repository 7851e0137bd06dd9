"""Put samples and labels on the regular grid, and cut windows from it."""
