"""The cost and the accuracy of the learners."""
