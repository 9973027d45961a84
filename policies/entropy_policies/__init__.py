"""The policy file, its runtime, the monitor, classical controllers and the bag layout."""
