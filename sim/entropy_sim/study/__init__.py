"""Tasks that copy a paper, oddities included. They are for experiments, not for deployment."""
