"""Importing actors that were trained with other libraries."""
