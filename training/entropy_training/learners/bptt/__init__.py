"""Learning a recurrent policy by backpropagation through the simulator."""
