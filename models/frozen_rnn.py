"""The ablation of an RNN stack: its random initialization, with a trained readout."""

from typing import TYPE_CHECKING

from archsweep import Shapes

from .recurrent import RNN

if TYPE_CHECKING:
    import keras


class FrozenRNN(RNN):
    """A plain RNN stack frozen at its random initialization. Only the readout is trained."""

    parameters, flops = RNN.parameters, RNN.flops  # its fast paths would train every weight

    def build(self, shapes: Shapes) -> keras.Model:
        model = super().build(shapes)
        for layer in model.layers[:-1]:
            layer.trainable = False
        return model
