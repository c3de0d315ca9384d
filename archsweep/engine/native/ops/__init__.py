"""The forward and backward passes of layers, the losses and the optimizer."""
