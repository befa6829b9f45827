"""Files from the network, and their cache."""
