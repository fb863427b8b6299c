"""Train the small Llama-style model of llama.py for a few steps, with clipped gradients and AdamW.

    python examples/workload/train_llama.py [--device npu] [--adamw foreach] [--steps 2] [--sdpa] [--dtype float32]

It knows nothing of opconform: it stands for the program that you would record.
"""

import argparse

import torch
from llama import HEAD_WIDTH, HEADS, KV_HEADS, VOCABULARY, Attention, Layer, Llama, Positions
from torch import Tensor, nn
from torch.nn import functional

BATCH, LENGTH = 2, 24
# "default" leaves the choice to torch and torch_npu.
ADAMW = {"default": {}, "foreach": {"foreach": True}, "fused": {"fused": True}}


def attend(attention: Attention, x: Tensor, positions: Positions, sdpa: bool) -> Tensor:
    """Attention over the whole sequence, with no cache."""
    heads = attention.qkv(x).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
    query, key, value = heads.split((HEADS, KV_HEADS, KV_HEADS), dim=1)
    if sdpa:
        query, key = positions.rotate(query), positions.rotate(key)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        return attention.out(attended.transpose(1, 2).flatten(2))
    keys, values = (for_each_head(shared) for shared in (positions.rotate(key), value))
    scores = positions.rotate(query) @ keys.transpose(2, 3) * HEAD_WIDTH**-0.5
    weights = scores.masked_fill(positions.in_the_future, -torch.inf).softmax(-1)
    return attention.out((weights @ values).transpose(1, 2).flatten(2))


def for_each_head(shared: Tensor) -> Tensor:
    return shared[:, :, None].expand(-1, -1, HEADS // KV_HEADS, -1, -1).flatten(1, 2)


def through(layer: Layer, x: Tensor, positions: Positions, sdpa: bool) -> Tensor:
    x = x + attend(layer.attention, layer.attention_norm(x), positions, sdpa)
    gate, up = layer.gate_and_up(layer.mlp_norm(x)).chunk(2, dim=-1)
    return x + layer.down(functional.silu(gate) * up)


def loss_of(model: Llama, tokens: Tensor, sdpa: bool) -> Tensor:
    """Each token is to predict the next."""
    x = model.embedding(tokens[:, :-1])
    positions = Positions.of(0, x.shape[1], like=x)
    for layer in model.layers:
        x = through(layer, x, positions, sdpa)
    return functional.cross_entropy(model.head(model.norm(x)).flatten(0, 1), tokens[:, 1:].flatten())


def train(
    device: str, adamw: str = "default", steps: int = 2, sdpa: bool = False, dtype: str = "float32"
) -> dict[str, Tensor]:
    """Gives the losses, and each parameter's last gradient, moments and change, on the CPU."""
    torch.manual_seed(0)
    model = Llama(capacity=1).to(getattr(torch, dtype))
    tokens = torch.randint(VOCABULARY, (BATCH, LENGTH + 1)).to(device)
    at_first = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, betas=(0.9, 0.95), weight_decay=0.1, **ADAMW[adamw])
    losses, norms = [], []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of(model, tokens, sdpa)
        loss.backward()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), 1.0).cpu())
        optimizer.step()
        losses.append(loss.detach().cpu())

    found = {"losses": torch.stack(losses), "gradient norms": torch.stack(norms)}
    for name, parameter in model.named_parameters():
        found[f"gradient of {name}"] = parameter.grad.cpu()
        found[f"change of {name}"] = parameter.detach().cpu() - at_first[name]
        found |= {
            f"{moment} of {name}": optimizer.state[parameter][moment].cpu() for moment in ("exp_avg", "exp_avg_sq")
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="npu", help="torch finds the NPU by itself where torch_npu is installed")
    parser.add_argument("--adamw", choices=ADAMW, default="default", help="torch's implementation of the step")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--sdpa", action="store_true", help="use torch's fused attention, and not eager attention")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    args = parser.parse_args()
    for step, loss in enumerate(
        train(args.device, args.adamw, args.steps, args.sdpa, args.dtype)["losses"].tolist(), 1
    ):
        print(f"step {step}: loss {loss:.4f}")


if __name__ == "__main__":
    main()
