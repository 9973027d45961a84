"""The control step of the OpenCat."""
