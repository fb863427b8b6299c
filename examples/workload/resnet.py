"""Train a small ResNet in plain torch for a few steps, with SGD. Its weights and images are random, but fixed.

    python examples/workload/resnet.py [--device npu] [--steps 2] [--hf32]

It knows nothing of opconform: it stands for the program that you would record.
"""

import argparse

import torch
from torch import Tensor, nn
from torch.nn import functional

BATCH, SIDE, CLASSES = 8, 32, 10


def normalised_convolution(inputs: int, outputs: int, taps: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = normalised_convolution(inputs, outputs, 3, stride)
        self.second = normalised_convolution(outputs, outputs, 3)
        self.shortcut = nn.Identity() if stride == 1 else normalised_convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.second(functional.relu(self.first(x))) + self.shortcut(x))


def resnet() -> nn.Sequential:
    stem = (normalised_convolution(3, 16, 7, stride=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, CLASSES))
    return nn.Sequential(*stem, Block(16, 16, 1), Block(16, 64, 2), *head)


def train(device: str, steps: int = 2, hf32: bool = False) -> dict[str, Tensor]:
    """Gives the losses, the last gradients, the change of each weight and statistic, and the logits, on the CPU."""
    if device.startswith("npu"):
        # With either of these, torch_npu takes convolutions to the older operator interface instead of aclnn.
        torch.npu.set_compile_mode(jit_compile=False)
        torch.npu.config.allow_internal_format = False
        torch.npu.conv.allow_hf32 = hf32
    torch.manual_seed(0)
    model = resnet()
    images, labels = torch.randn(BATCH, 3, SIDE, SIDE).to(device), torch.randint(CLASSES, (BATCH,)).to(device)
    at_first = {name: value.clone() for name, value in model.state_dict().items()}
    model.to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach().cpu())

    with torch.no_grad():
        found = {"losses": torch.stack(losses), "logits": model.eval()(images).cpu()}
    found |= {f"gradient of {name}": parameter.grad.cpu() for name, parameter in model.named_parameters()}
    changes = {name: value.cpu() - at_first[name] for name, value in model.state_dict().items()}
    return found | {f"change of {name}": change.float() for name, change in changes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="npu", help="torch finds the NPU by itself where torch_npu is installed")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--hf32", action="store_true", help="round the operands of convolutions, as torch_npu would")
    args = parser.parse_args()
    for step, loss in enumerate(train(args.device, args.steps, args.hf32)["losses"].tolist(), 1):
        print(f"step {step}: loss {loss:.4f}")


if __name__ == "__main__":
    main()
