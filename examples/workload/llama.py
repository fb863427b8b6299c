"""Generate a few tokens with a small Llama-style model in plain torch. Its weights are random, and always the same.

    python examples/workload/llama.py [--device npu] [--dtype float16] [--steps 4] [--logits FILE]

It knows nothing of opconform: it stands for the program that you would record.
"""

import argparse
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, WIDTH, MLP_WIDTH, LAYERS = 1000, 128, 704, 2
HEADS, KV_HEADS, HEAD_WIDTH = 4, 2, 32
BATCH, PROMPT_LENGTH, PADDING = 2, 48, 0


@dataclass
class Positions:
    """Where the new tokens stand, in each form that a layer needs."""

    index: Tensor
    cos: Tensor
    sin: Tensor
    in_the_future: Tensor

    @classmethod
    def of(cls, start: int, stop: int, like: Tensor) -> "Positions":
        index = torch.arange(start, stop, device=like.device)
        exponents = torch.arange(0, HEAD_WIDTH, 2, device=like.device).float() / HEAD_WIDTH
        angles = index[:, None].float() * (10000.0**exponents).reciprocal()
        angles = torch.cat((angles, angles), dim=-1)
        in_the_future = torch.arange(stop, device=like.device) > index[:, None]
        return cls(index, angles.cos().to(like.dtype), angles.sin().to(like.dtype), in_the_future)

    def rotate(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, dim=-1)
        return x * self.cos + torch.cat((-second, first), dim=-1) * self.sin


class RmsNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(1 + torch.randn(WIDTH) / 10)

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class Attention(nn.Module):
    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD_WIDTH, bias=False)
        self.out = nn.Linear(HEADS * HEAD_WIDTH, WIDTH, bias=False)
        self.register_buffer("cache", torch.zeros(2, BATCH, KV_HEADS, capacity, HEAD_WIDTH))

    def forward(self, x: Tensor, positions: Positions) -> Tensor:
        heads = self.qkv(x).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
        query, key, value = heads.split((HEADS, KV_HEADS, KV_HEADS), dim=1)
        self.cache[0].index_copy_(2, positions.index, positions.rotate(key))
        self.cache[1].index_copy_(2, positions.index, value)

        seen = self.cache[:, :, :, None, : positions.in_the_future.shape[1]]
        keys, values = seen.expand(-1, -1, -1, HEADS // KV_HEADS, -1, -1).flatten(2, 3)
        scores = positions.rotate(query) @ keys.transpose(2, 3) * HEAD_WIDTH**-0.5
        weights = scores.masked_fill(positions.in_the_future, -torch.inf).softmax(-1, dtype=torch.float32)
        return self.out((weights.to(x.dtype) @ values).transpose(1, 2).flatten(2))


class Layer(nn.Module):
    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.attention_norm, self.attention, self.mlp_norm = RmsNorm(), Attention(capacity), RmsNorm()
        self.gate_and_up = nn.Linear(WIDTH, 2 * MLP_WIDTH, bias=False)
        self.down = nn.Linear(MLP_WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor, positions: Positions) -> Tensor:
        x = x + self.attention(self.attention_norm(x), positions)
        gate, up = self.gate_and_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x.add_(self.down(functional.silu(gate) * up))


class Llama(nn.Module):
    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer(capacity) for _ in range(LAYERS))
        self.norm, self.head = RmsNorm(), nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor, start: int) -> Tensor:
        """The logits of the token that follows."""
        x = self.embedding(tokens)
        positions = Positions.of(start, start + tokens.shape[1], like=x)
        for layer in self.layers:
            x = layer(x, positions)
        return self.head(self.norm(x[:, -1]))


@torch.inference_mode()
def generate(device: str, dtype: torch.dtype, steps: int) -> tuple[Tensor, Tensor]:
    """A prefill and `steps` decode steps. Gives the tokens chosen and their logits, on the CPU."""
    torch.manual_seed(0)
    model = Llama(capacity=PROMPT_LENGTH + steps).to(dtype).to(device)
    tokens, start = torch.randint(VOCABULARY, (BATCH, PROMPT_LENGTH)).to(device), 0
    ceilings = torch.full((VOCABULARY,), 1e4, dtype=dtype)
    ceilings[PADDING] = -1e4  # so that it is never chosen
    ceilings = ceilings.to(device)
    chosen, logits = [], []
    for _ in range(1 + steps):
        logits.append(torch.minimum(model(tokens, start), ceilings))
        start += tokens.shape[1]
        tokens = logits[-1].argmax(-1, keepdim=True)
        chosen.append(tokens)
    return torch.cat(chosen, dim=1).cpu(), torch.stack([each.cpu() for each in logits], dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="npu", help="torch finds the NPU by itself where torch_npu is installed")
    parser.add_argument("--dtype", choices=("float16", "bfloat16"), default="float16")
    parser.add_argument("--steps", type=int, default=4, help="decode steps after the prefill")
    parser.add_argument("--logits", metavar="FILE", help="save the logits there")
    args = parser.parse_args()
    tokens, logits = generate(args.device, getattr(torch, args.dtype), args.steps)
    for row in tokens.tolist():
        print(*row)
    if args.logits:
        torch.save(logits, args.logits)


if __name__ == "__main__":
    main()
