"""The parts of training that only the OpenCat needs."""
