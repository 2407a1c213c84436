"""Direct preference optimisation in plain PyTorch, as it is and with one line added."""

import copy

import torch
import torch.nn.functional as F
from peak import peak_mib
from torch import Tensor, nn

import autochunk

VOCAB, HIDDEN, PAIRS, LENGTH = 16_000, 32, 4, 128


def log_likelihood(model: nn.Module, tokens: Tensor) -> Tensor:
    logprobs = model(tokens[:, :-1]).log_softmax(-1)
    return logprobs.gather(-1, tokens[:, 1:, None]).sum((1, 2))


def dpo_loss(policy: nn.Module, reference: nn.Module, tokens: Tensor) -> Tensor:
    """The first half of `tokens` is preferred to the second."""
    with torch.no_grad():
        baseline = log_likelihood(reference, tokens)
    chosen, rejected = (log_likelihood(policy, tokens) - baseline).chunk(2)
    return -F.logsigmoid(0.1 * (chosen - rejected)).mean()


def train(chunks: bool, device: torch.device) -> tuple[list[float], float]:
    torch.manual_seed(0)
    policy = nn.Sequential(nn.Embedding(VOCAB, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, VOCAB))
    if chunks:
        autochunk.defer(policy)  # The added line. The loss is computed outside the model.
    reference = copy.deepcopy(policy.to(device))
    tokens = torch.randint(VOCAB, (2 * PAIRS, LENGTH), device=device)
    optimizer = torch.optim.SGD(policy.parameters(), lr=0.5)
    losses: list[float] = []
    peaks: list[float] = []

    def step() -> None:
        loss = dpo_loss(policy, reference, tokens)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())

    for _ in range(4):
        step()
    with peak_mib(device, peaks):
        step()
    return losses, peaks[0]


if __name__ == "__main__":
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    for name in ("plain", "autochunk"):
        losses, peak = train(name == "autochunk", device)
        print(f"{name:10} peak {peak:6.1f} MiB, losses", *(f"{loss:.4f}" for loss in losses))
