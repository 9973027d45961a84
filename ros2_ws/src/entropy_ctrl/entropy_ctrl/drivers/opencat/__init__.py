"""A Bittle at the end of a serial line, with the stock firmware of a BiBoard."""
