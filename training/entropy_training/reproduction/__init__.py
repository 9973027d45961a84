"""The experiments of the three papers. Nothing in the product imports them."""
