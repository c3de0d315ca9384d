"""The base class of the custom layers, and their registration."""

import keras

type Shape = tuple[int | None, ...]

register_layer = keras.saving.register_keras_serializable("archsweep")


class ConfigurableLayer(keras.layers.Layer):
    """A layer whose annotated attributes are its keyword `arguments` and its config."""

    def __init__(self, **arguments: object) -> None:
        config = {name: arguments.pop(name) for name in type(self).__annotations__}
        super().__init__(**arguments)
        for name, value in config.items():
            setattr(self, name, value)

    def get_config(self) -> dict[str, object]:
        config = {name: getattr(self, name) for name in type(self).__annotations__}
        return super().get_config() | config
