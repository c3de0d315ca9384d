"""`archsweep sample`: a task's examples as JSON objects."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from archsweep.core.settings import JsonObject, to_json_value
from archsweep.core.task import Task
from archsweep.data.validation import check_dataset_size, draw_examples
from archsweep.planning.plugins import find_plugin
from archsweep.utils.error_context import error_context


def draw_samples(
    name: str, count: int, seed: int, settings: Mapping[str, object]
) -> Iterator[JsonObject]:
    """Yield `count` unpadded examples of the task `name` with `settings`, drawn with `seed`."""
    with error_context(f"sample {name}"):
        # A key may have the form that `run` takes, such as tasks.cycle.max_n.
        settings = {key.rpartition(".")[2]: value for key, value in settings.items()}
        task = find_plugin("tasks", name, Path.cwd()).instantiate(settings, Path.cwd())[0]
        assert isinstance(task, Task)
        check_dataset_size("-n", task, count)
        examples = draw_examples(task, np.random.default_rng(seed), max(count, 1))
        per_step = task.shapes().per_step
    for index in range(min(count, len(examples))):
        example = examples[index : index + 1]
        inputs, target = example.inputs[0], example.targets[0]
        if example.lengths is not None:
            inputs = inputs[: example.lengths[0]]
            target = target[: len(inputs) * per_step] if per_step else target
        yield task.describe(example) | to_json_value({"input": inputs, "target": target})
