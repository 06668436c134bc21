"""Measures the Python package against stock PyTorch. A ratio is stock's time over gemm's, so above 1 gemm is faster.

The model is eight Llama-3-8B layers and the head from transformers, in bf16 with random weights.
"""

import argparse
import copy
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F

import gemm
import gemm.torch
from timing import DEVICE, STEPS, Step, captured, compare, nothing, print_titles, report_errors, require_gpu

SECTIONS = ("host", "error", "eager", "graph", "prefill", "compile")
SENTENCES = [
    "The cat sat on the mat.",
    "A kitten is resting on a rug.",
    "Matrix products take most of a transformer's time, whether it is training or generating text.",
    "Rain is expected in the north tomorrow.",
]


def measure_host(width: int, rounds: int) -> None:
    """The time to queue a call. So few are queued that the host never waits for the GPU."""
    layer = torch.nn.Linear(width, width, device=DEVICE, dtype=torch.bfloat16)
    ours = copy.deepcopy(layer)
    gemm.torch.accelerate(ours)
    x, weight, bias = layer.weight[:16].clone(), layer.weight, layer.bias
    pairs: dict[str, tuple[Step, Step]] = {
        "gemm.linear": (lambda: F.linear(x, weight), lambda: gemm.linear(x, weight)),
        "gemm.linear with a bias": (lambda: F.linear(x, weight, bias), lambda: gemm.linear(x, weight, bias)),
        "gemm.torch.linear": (lambda: F.linear(x, weight), lambda: gemm.torch.linear(x, weight)),
        "torch.ops.gemm.linear": (lambda: F.linear(x, weight), lambda: torch.ops.gemm.linear.default(x, weight)),
        "an nn.Linear with a bias": (lambda: layer(x), lambda: ours(x)),
    }
    for name, pair in pairs.items():
        compare(f"host time of {name}", *pair, rounds=3 * rounds, steps=100, wait=nothing)


def build_llama(shrink: int) -> Any:
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        vocab_size=128256 // shrink,
        hidden_size=4096 // shrink,
        intermediate_size=14336 // shrink,
        num_hidden_layers=8,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
    )
    with torch.device(DEVICE):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def tokens_for(model: Any, batch: int, length: int) -> torch.Tensor:
    return torch.randint(model.config.vocab_size, (batch, length), device=DEVICE)


class Decoder:
    """One more token for each sequence, after `context` others. With none before it, there is no cache."""

    def __init__(self, model: Any, batch: int, context: int, static: bool) -> None:
        from transformers import DynamicCache, StaticCache

        self.tokens, self.context, self.static = tokens_for(model, batch, 1), context, static
        self.cache = None
        if context:
            config = model.config
            self.cache = StaticCache(config, context + STEPS) if static else DynamicCache(config=config)
            shape = batch, config.num_key_value_heads, context, config.head_dim
            for index in range(config.num_hidden_layers):
                self.cache.update(*(torch.randn(shape, device=DEVICE, dtype=torch.bfloat16) for _ in "kv"), index)

    def step(self, model: Any) -> Step:
        layers = self.cache.layers if self.cache is not None and not self.static else []
        contents = [(layer, layer.keys, layer.values) for layer in layers]

        def run() -> None:
            model(self.tokens, past_key_values=self.cache, use_cache=self.cache is not None)
            # The dynamic cache forgets the token again, so that every step has the same shapes.
            for layer, keys, values in contents:
                layer.keys, layer.values = keys, values

        return run

    def rewind(self) -> None:
        """Empties the static cache of a round's tokens."""
        for layer in self.cache.layers if self.cache is not None and self.static else ():
            layer.cumulative_length.fill_(self.context)


def decoders(model: Any, arguments: argparse.Namespace, static: bool) -> Iterator[tuple[str, Decoder]]:
    for context in arguments.contexts:
        for batch in arguments.batches:
            yield f"batch {batch}, {context} cached tokens", Decoder(model, batch, context, static)


def measure_decode(mode: str, models: list[Any], arguments: argparse.Namespace) -> None:
    for name, decoder in decoders(models[0], arguments, static=mode != "eager"):
        stock, ours = (decoder.step(model) for model in models)
        if mode == "graph":
            stock, ours = captured(stock), captured(ours)
        compare(f"decode, {mode}, {name}", stock, ours, arguments.rounds, reset=decoder.rewind)


def measure_prefill(mode: str, models: list[Any], arguments: argparse.Namespace) -> None:
    tokens = tokens_for(models[0], 1, arguments.tokens)
    stock, ours = (lambda model=model: model(tokens, use_cache=False) for model in models)
    compare(f"prefill, {mode}, {arguments.tokens} tokens", stock, ours, arguments.rounds, steps=3)


def measure_llama(arguments: argparse.Namespace) -> None:
    stock = build_llama(arguments.shrink)
    ours = copy.deepcopy(stock)
    print(gemm.torch.accelerate(ours), flush=True)
    models = [stock, ours]
    if "error" in arguments.sections:
        exact = copy.deepcopy(stock).float()
        for batch, length in ((16, 1), (1, min(512, arguments.tokens))):
            tokens = tokens_for(stock, batch, length)
            report_errors(f"logits of {batch} x {length} tokens", *(model(tokens).logits for model in (*models, exact)))
        del exact
    if "eager" in arguments.sections:
        measure_decode("eager", models, arguments)
    if "prefill" in arguments.sections:
        measure_prefill("eager", models, arguments)
    if "graph" in arguments.sections:
        measure_decode("graph", models, arguments)
    if "compile" in arguments.sections:
        torch._dynamo.config.recompile_limit = 256  # Every shape gets a graph of its own.
        for model in models:
            for part in model.model.layers if arguments.regional else [model]:
                part.compile(fullgraph=True, dynamic=False)
        mode = "layers compiled" if arguments.regional else "compiled"
        measure_decode(mode, models, arguments)
        measure_prefill(mode, models, arguments)


def measure_pretrained(name: str, rounds: int) -> None:
    from transformers import AutoModel, AutoTokenizer

    stock = AutoModel.from_pretrained(name, dtype=torch.float16).to(DEVICE).eval()
    ours, exact = copy.deepcopy(stock), copy.deepcopy(stock).float()
    print(gemm.torch.accelerate(ours))
    inputs = AutoTokenizer.from_pretrained(name)(SENTENCES, padding=True, return_tensors="pt").to(DEVICE)
    states = [model(**inputs).last_hidden_state[inputs["attention_mask"].bool()] for model in (stock, ours, exact)]
    report_errors("the pretrained model's hidden states", *states)
    similarity = F.cosine_similarity(states[0].float(), states[1].float()).min()
    print(f"the lowest cosine similarity between stock's and gemm's state of a token: {similarity:.6f}")
    compare("the pretrained model, eager", lambda: stock(**inputs), lambda: ours(**inputs), rounds)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--sections", nargs="*", choices=SECTIONS, default=SECTIONS[:-1], help="what to measure")
    parser.add_argument("--pretrained", metavar="MODEL", help="also check this encoder: a folder, or a name on the hub")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16, 64], help="for decoding")
    parser.add_argument("--contexts", nargs="+", type=int, default=[0, 128], help="cached tokens; 0 uses no cache")
    parser.add_argument("--tokens", type=int, default=2048, help="for prefill")
    parser.add_argument("--rounds", type=int, default=7, help="of timing, for each figure")
    parser.add_argument("--regional", action="store_true", help="compile each layer, which is quicker than the model")
    parser.add_argument("--shrink", type=int, choices=[1, 16], default=1, help="divide the widths, to try the script")
    arguments = parser.parse_args()
    if min(*arguments.batches, arguments.tokens, arguments.rounds) < 1 or min(arguments.contexts) < 0:
        parser.error("batches, tokens and rounds must be at least 1, and contexts at least 0")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    require_gpu(DEVICE)
    torch.manual_seed(0)
    print_titles()
    with torch.no_grad():
        if "host" in arguments.sections:
            measure_host(4096 // arguments.shrink, arguments.rounds)
        if arguments.pretrained:
            measure_pretrained(arguments.pretrained, arguments.rounds)
        if set(arguments.sections) - {"host"}:
            measure_llama(arguments)


if __name__ == "__main__":
    main()
