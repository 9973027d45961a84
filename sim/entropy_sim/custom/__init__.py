"""Custom terms: observations, rewards and terminations that users write as NumPy functions."""
