"""One step of a recurrent network: a tanh layer, then a linear one."""
