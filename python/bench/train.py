"""Measures training against stock PyTorch. A ratio is stock's time over gemm's, so above 1 gemm is faster.

The models are from transformers, in bf16 with random weights.
"""

import argparse
import copy
from typing import Any

import torch
from torch import nn

import gemm.torch
from timing import DEVICE, Step, captured, compare, print_titles, report_errors, require_gpu

SECTIONS = ("blocks", "steps", "loss", "compile")


def with_accelerated(stock: Any) -> list[Any]:
    ours = copy.deepcopy(stock)
    gemm.torch.accelerate(ours)
    return [stock, ours]


def build_blocks(shrink: int) -> dict[str, tuple[nn.Module, int, int]]:
    """Each MLP block, its tokens and its width. GPT-2's has PyTorch's GELU, which is one kernel."""
    from transformers import GPT2Config, LlamaConfig
    from transformers.models.gpt2.modeling_gpt2 import GPT2MLP
    from transformers.models.llama.modeling_llama import LlamaMLP

    gpt2 = GPT2Config(n_embd=768 // shrink, activation_function="gelu_pytorch_tanh", resid_pdrop=0.0)
    llama = LlamaConfig(hidden_size=4096 // shrink, intermediate_size=14336 // shrink)
    with torch.device(DEVICE):
        return {
            "GPT-2's MLP": (GPT2MLP(3072 // shrink, gpt2).bfloat16(), 8192 // shrink, gpt2.n_embd),
            "Llama-3 8B's MLP": (LlamaMLP(llama).bfloat16(), 4096 // shrink, llama.hidden_size),
        }


def both_passes(block: Any, x: torch.Tensor, upstream: torch.Tensor) -> Any:
    return lambda: torch.autograd.grad(block(x), [x, *block.parameters()], upstream)


def measure_blocks(arguments: argparse.Namespace) -> None:
    for name, (block, tokens, width) in build_blocks(arguments.shrink).items():
        x, upstream = torch.randn(2, tokens, width, device=DEVICE, dtype=torch.bfloat16)
        x = x.clone().requires_grad_()
        stock, ours = (both_passes(one, x, upstream) for one in with_accelerated(block))
        exact = both_passes(copy.deepcopy(block).float(), x.detach().float().requires_grad_(), upstream.float())
        for label, *gradients in zip(["x", *dict(block.named_parameters())], stock(), ours(), exact(), strict=True):
            report_errors(f"{name}, the gradient of {label}", *gradients)
        peers = {"stock": stock}
        if "compile" in arguments.sections:
            peers["torch.compile"] = both_passes(torch.compile(block, fullgraph=True, dynamic=False), x, upstream)
        for peer, step in peers.items():
            first, second = (captured(step), captured(ours)) if DEVICE == "cuda" else (step, ours)
            compare(f"{name} in a graph, against {peer}", first, second, arguments.rounds)


def build_gpt2(vocabulary: int, shrink: int) -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    dropouts = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    sizes = {"vocab_size": vocabulary // shrink, "n_embd": 768 // shrink, "n_layer": max(12 // shrink, 1)}
    with torch.device(DEVICE):
        return (
            GPT2LMHeadModel(GPT2Config(**sizes, **dropouts, activation_function="gelu_pytorch_tanh")).bfloat16().train()
        )


def trainer(model: Any, batches: torch.Tensor, losses: list[torch.Tensor]) -> Step:
    """One step of AdamW for each call, on the batches in turn."""
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step() -> None:
        tokens = batches[len(losses) % len(batches)]
        optimiser.zero_grad()
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())

    return step


def measure_steps(arguments: argparse.Namespace) -> None:
    for vocabulary in (50257, 50304):
        models = with_accelerated(build_gpt2(vocabulary, arguments.shrink))
        batches = torch.randint(vocabulary // arguments.shrink, (1, 8, 1024 // arguments.shrink), device=DEVICE)
        stock, ours = (trainer(model, batches, []) for model in models)
        compare(f"GPT-2 124M, an eager step, vocabulary {vocabulary}", stock, ours, arguments.rounds, steps=2)


def measure_loss(arguments: argparse.Namespace) -> None:
    """Both models learn to count to 64 in steps of 1 to 3, which a sequence shows only through its earlier tokens."""
    models = with_accelerated(build_gpt2(50304, arguments.shrink))
    steps, length = 200 // arguments.shrink, 256 // arguments.shrink
    starts, strides = (torch.randint(1, most, (steps, 8, 1), device=DEVICE) for most in (64, 4))
    batches = (starts + strides * torch.arange(length, device=DEVICE)) % 64
    curves: list[list[torch.Tensor]] = [[], []]
    for model, losses in zip(models, curves, strict=True):
        step = trainer(model, batches, losses)
        for _ in batches:
            step()
    for first in range(0, steps, 20):
        stock, ours = (float(torch.stack(losses[first : first + 20]).mean()) for losses in curves)
        print(f"mean loss of steps {first + 1} to {min(first + 20, steps)}: stock {stock:.4f}, gemm {ours:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--sections", nargs="*", choices=SECTIONS, default=SECTIONS[:-1], help="what to measure")
    parser.add_argument("--rounds", type=int, default=7, help="of timing, for each figure")
    parser.add_argument("--seed", type=int, default=0, help="of the weights and the data")
    parser.add_argument("--shrink", type=int, choices=[1, 16], default=1, help="divide the sizes, to try the script")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("rounds must be at least 1")
    require_gpu(DEVICE)
    torch.manual_seed(arguments.seed)
    print_titles()
    if {"blocks", "compile"} & set(arguments.sections):
        measure_blocks(arguments)
    if "steps" in arguments.sections:
        measure_steps(arguments)
    if "loss" in arguments.sections:
        measure_loss(arguments)


if __name__ == "__main__":
    main()
