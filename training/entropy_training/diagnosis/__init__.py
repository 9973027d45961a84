"""Where entropy misleads a trained run."""
