"""The learners, and the networks and optimisers they share."""
