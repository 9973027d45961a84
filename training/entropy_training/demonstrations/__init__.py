"""Demonstrations: their files, bags and scripts, and the labels that their order gives."""
