import pytest

from archsweep import InputError
from archsweep.planning.plugins import list_entry_points, load_installed_plugin
from archsweep.testing import check_builder
from archsweep_models.dense import Dense

TASK_SETTINGS = {
    "cycle": {"max_swaps": 4},
    "multiplication": {"bits": 3},
    "reverse_string": {"max_length": 3},
}


@pytest.mark.parametrize("name", list_entry_points("models"))
def test_builder_satisfies_contract_on_supported_tasks(name):
    builder = load_installed_plugin("models", name).definition()
    supported_count = 0
    for task_name, settings in TASK_SETTINGS.items():
        try:
            check_builder(builder, load_installed_plugin("tasks", task_name).definition(**settings))
            supported_count += 1
        except InputError:
            assert name not in ("dense", "gru", "lstm", "rnn")
    assert supported_count


class MismatchedTemplate(Dense):
    def template(self):
        return self.replace(activation="tanh")


class MismatchedChain(Dense):
    def chain(self, shapes):
        return Dense(activation="tanh").chain(shapes)


@pytest.mark.parametrize(
    ("builder_class", "method_name"), [(MismatchedTemplate, "template"), (MismatchedChain, "chain")]
)
def test_contract_rejects_fast_path_that_changes_outputs(builder_class, method_name):
    with pytest.raises(AssertionError, match=method_name):
        check_builder(builder_class(), load_installed_plugin("tasks", "addition").definition())
