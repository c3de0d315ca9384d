"""A tuned PyTorch loop: tensors held in memory, no DataLoader, packed sequences, fused Adam."""

from itertools import pairwise

import torch
from protocol import JOB, TrialTimer, compute_positive_weight, load_splits, print_records
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

torch.set_num_threads(1)
torch.set_flush_denormal(True)
torch.backends.cudnn.allow_tf32 = False
DEVICE = JOB.get("device", "cpu")


class Recurrent(nn.Module):
    """The recurrent stack of `trial`, for steps of `feature_count` values."""

    def __init__(self, trial: dict, feature_count: int) -> None:
        super().__init__()
        layer_count, units = trial["layers"], trial["units"]
        self.embedding = nn.Linear(feature_count, 16)
        self.readout = nn.Linear(units, 1)
        stack_class = getattr(nn, trial["model"].upper())
        dropout = 0.2 if layer_count > 1 else 0
        self.stack = stack_class(16, units, layer_count, batch_first=True, dropout=dropout)

    def forward(self, x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        x = self.embedding(x)
        if JOB.get("padded"):  # oneDNN has a fused LSTM kernel, but not for packed sequences
            outputs, _ = self.stack(x[:, : lengths.max()])
            last_hidden = outputs[torch.arange(len(x)), lengths - 1]
        else:
            packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            _, state = self.stack(packed)
            last_hidden = (state[0] if isinstance(state, tuple) else state)[-1]
        return self.readout(last_hidden)[:, 0]


class Dense(nn.Sequential):
    """A ReLU network whose `widths` start with the input's, with Keras' initialization."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        for fan_in, fan_out in pairwise(widths):
            layer = nn.Linear(fan_in, fan_out)
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
            self.extend([layer, nn.ReLU(inplace=True)])

    def forward(self, x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        return super().forward(x)


def train_trial(trial: dict) -> None:
    """Train and record `trial`."""
    timer = TrialTimer(trial)
    torch.manual_seed(trial["seed"])
    splits = {
        name: (
            torch.from_numpy(split.inputs).to(DEVICE),
            torch.from_numpy(split.targets).to(DEVICE),
            torch.from_numpy(split.lengths),  # packing requires the lengths on the CPU
        )
        for name, split in load_splits(trial["seed"]).items()
    }
    inputs, targets, _ = splits["train"]
    if trial["model"] == "dense":
        model = Dense([inputs.shape[1], *trial["hidden"], targets.shape[1]])
        loss = nn.MSELoss()
    else:
        model = Recurrent(trial, inputs.shape[2])
        loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(compute_positive_weight(targets)))
    model, loss = model.to(DEVICE), loss.to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), trial["learning_rate"], fused=True)

    @torch.inference_mode()
    def evaluate_split(name: str) -> float:
        model.eval()
        inputs, targets, lengths = splits[name]
        batch_size = 512 if inputs.dim() == 3 else len(inputs)
        batches = zip(inputs.split(batch_size), lengths.split(batch_size), strict=True)
        return loss(torch.cat([model(*batch) for batch in batches]), targets).item()

    timer.record_overhead()
    for _ in range(trial["timed_epochs"]):
        model.train()
        order = torch.randperm(len(inputs))
        batched = (values[order].split(trial["batch_size"]) for values in splits["train"])
        for batch_inputs, batch_targets, batch_lengths in zip(*batched, strict=True):
            optimizer.zero_grad()
            loss(model(batch_inputs, batch_lengths), batch_targets).backward()
            optimizer.step()
        evaluate_split("val")
        timer.record_epoch()
    timer.record_test_loss(evaluate_split("test"))


# The first optimizer triggers many imports, which are start-up cost and not part of a trial.
torch.optim.Adam([torch.zeros(1, device=DEVICE)], fused=True)
for job_trial in JOB["trials"]:
    train_trial(job_trial)
print_records()
