"""From failure bags to a better policy: system identification, fine-tuning and the promotion gate."""
