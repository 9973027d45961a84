"""Reading any log of a robot: our own bags, and through a mapping the CSV files and bags of others."""
