"""Other people's actors, made into policy files."""
