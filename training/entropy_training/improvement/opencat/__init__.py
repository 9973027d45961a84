"""The OpenCat senses only its attitude, five times a second, so it is fitted in a way of its own."""
