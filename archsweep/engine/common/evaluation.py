"""Converts a finished trial and its predictions to a TrialResult."""

from math import isfinite, nan, prod
from typing import NamedTuple, cast

import numpy as np

from archsweep.core import scoring
from archsweep.core.examples import Array, Examples
from archsweep.core.metrics import get_column_name
from archsweep.core.scoring import Scores
from archsweep.core.training import NameOrCallable
from archsweep.core.trial_result import TimeBasis, TrainingSummary, TrialResult, TrialStatus
from archsweep.data.splits import STANDARD_SPLITS
from archsweep.engine.common.model_saving import attach_model
from archsweep.engine.common.trial_state import TrialState
from archsweep.engine.selection import select_engine
from archsweep.utils.error_context import error_context


class SplitOutput(NamedTuple):
    """A model's output on one split."""

    predictions: Array
    """Shaped as the targets and in their units, with a trailing axis for classes."""
    loss: float


def create_result[C](state: TrialState[C], outputs: dict[str, SplitOutput]) -> TrialResult:
    """Return the result of the finished `state`, from its `outputs` by split name."""
    with np.errstate(over="ignore"):
        curve = np.array(state.curve, "float32")
    result = TrialResult(state.trial.key, TrialStatus.OK, summary=_summarize(state), curve=curve)
    if state.has_diverged:
        result.status = TrialStatus.DIVERGED
        result.reason = f"the loss or the weights overflowed or became NaN in epoch {len(curve)}"
        return result
    outputs = {split: outputs[split] for split in state.scored_splits}
    standard_splits = [split for split in outputs if split in STANDARD_SPLITS]
    for split in standard_splits:
        if not _is_finite(outputs[split], state.splits.by_name[split]):
            result.status = TrialStatus.DIVERGED
            result.reason = f"the predictions or the loss on the {split} split are not finite"
            return result
    if (weight := state.odds_correction) != 1:
        outputs = {
            split: SplitOutput(scoring.correct_odds(predictions.clip(0, 1), weight), loss)
            for split, (predictions, loss) in outputs.items()
        }
    scores, split_scores = _score_splits(state, outputs)
    for split in standard_splits:
        for name in map(get_column_name, state.trial.training.value.metrics):
            if not isfinite(value := scores[_get_prefix(split) + name]):
                result.status = TrialStatus.FAILED
                result.reason = f"the metric {name} is {value} on the {split} split"
                return result
    result.scores, result.split_scores = scores, split_scores
    if state.is_pruned:
        result.status = TrialStatus.STOPPED
        result.reason = f"halving stopped it after epoch {len(curve)}"
    else:
        result.test_predictions = outputs["test"].predictions.astype("float32", copy=False)
        attach_model(state, result)
    return result


def _is_finite(output: SplitOutput, examples: Examples) -> bool:
    is_finite = np.isfinite(output.predictions)
    return isfinite(output.loss) and bool(is_finite.all() or is_finite[examples.scored_index].all())


def _get_prefix(split: str) -> str:
    return "" if split == "test" else f"{split}_"


def _summarize[C](state: TrialState[C]) -> TrainingSummary:
    trial, lengths = state.trial, state.splits.dataset.lengths
    selection = select_engine(trial)
    mean_length = (trial.shapes.length or 1) if lengths is None else float(lengths.mean())
    return TrainingSummary(
        parameters=sum(map(prod, state.weight_shapes)),
        flops=trial.model.value.flops(trial.shapes, mean_length),
        epochs=state.epoch_count,
        best_epoch=state.best_epoch,
        train_seconds=state.train_seconds,
        compile_seconds=state.compile_seconds,
        engine=selection.engine,
        time_basis=TimeBasis.SHARED if selection.is_time_shared else TimeBasis.MEASURED,
    )


def _score_splits[C](
    state: TrialState[C], outputs: dict[str, SplitOutput]
) -> tuple[Scores, dict[str, Scores]]:
    """Return the standard splits' scores by result column, and the others' by split name."""
    splits, shapes, training = state.splits, state.trial.shapes, state.trial.training.value
    columns: Scores = {}
    split_scores: dict[str, Scores] = {}
    threshold = 0.5
    if shapes.kind == "label":
        if training.threshold:  # it applies to the model's own outputs
            threshold = scoring.correct_odds(training.threshold, state.odds_correction)
        else:
            val = splits.by_name["val"]
            pair = outputs["val"].predictions[val.scored_index], val.targets[val.scored_index]
            threshold = scoring.find_best_threshold(*pair)
        columns |= {"threshold": threshold, "odds_correction": state.odds_correction}

    def score_examples(predictions: Array, examples: Examples) -> Scores:
        with np.errstate(over="ignore", invalid="ignore"):
            scores = scoring.compute_scores(shapes, predictions, examples, threshold)
        index, mask = examples.scored_index, examples.target_mask
        if shapes.is_real and mask is not None and (mask == mask[..., :1]).all():
            index = mask[..., 0]  # entire rows, which keep their columns
        for metric in cast("tuple[NameOrCallable, ...]", training.metrics):  # they are resolved
            with error_context(f"metric {(name := get_column_name(metric))}"):
                scores[name] = state.compute_custom_metric(
                    metric, examples.targets[index], predictions[index], threshold
                )
        return scores

    for split, output in outputs.items():
        predictions, examples = output.predictions, splits.by_name[split]
        if split not in STANDARD_SPLITS and not _is_finite(output, examples):
            names = [name.removeprefix("val_") for name in columns if name.startswith("val_")]
            split_scores[split] = dict.fromkeys(names, nan)
            continue
        scores = score_examples(predictions, examples) | {"loss": output.loss}
        if split not in STANDARD_SPLITS:
            split_scores[split] = scores
            continue
        columns |= {_get_prefix(split) + name: value for name, value in scores.items()}
        if split == "test":
            for name, rows in splits.select_test_subsets(training, state.epoch_count).items():
                split_scores[name] = score_examples(predictions[rows], examples[rows])
            if shapes.kind == "bits":
                columns["dead_outputs"] = scoring.count_dead_outputs(predictions, examples.targets)
    if "test" in outputs:
        for split, is_trained in splits.find_trained_rows(training, state.epoch_count).items():
            if is_trained.any():
                split_scores.get(split, columns)["test_overlap"] = float(is_trained.mean())
    return columns, split_scores
