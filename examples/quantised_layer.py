"""Loads one quantised layer from a safetensors file, and multiplies by it.

python quantised_layer.py model.safetensors model.layers.0.mlp.up_proj
"""

import argparse
import json
from pathlib import Path

import torch
from safetensors import safe_open

import gemm
from gemm import PackedWeight


def load_layer(file: Path, layer: str, device: str = "cuda") -> PackedWeight:
    """The tensors' names say which format it is. The config.json beside the file says what they cannot."""
    with safe_open(file, "pt", device) as stored:
        names = stored.keys()
        found = {
            name[len(layer) + 1 :]: stored.get_tensor(name)
            for name in names
            if name[: len(layer) + 1] in (f"{layer}.", f"{layer}_")
        }
    config_file = file.with_name("config.json")
    config = json.loads(config_file.read_text()).get("quantization_config", {}) if config_file.exists() else {}

    if "blocks" in found:  # gpt-oss
        return PackedWeight.from_mxfp4(found["blocks"], found["scales"])
    if "weight_scale_2" in found:  # ModelOpt
        return PackedWeight.from_nvfp4(found["weight"], found["weight_scale"], found["weight_scale_2"])
    if "weight_global_scale" in found:
        return PackedWeight.from_nvfp4(
            found["weight_packed"], found["weight_scale"], weight_global_scale=found["weight_global_scale"]
        )
    if "weight" in found and (scale := found.get("weight_scale", found.get("weight_scale_inv"))) is not None:
        return PackedWeight.from_codes(found["weight"], scale, found.get("weight_zero_point"))
    if "weight_packed" in found and found["weight_packed"].dtype == torch.uint8:
        return PackedWeight.from_mxfp4(found["weight_packed"], found["weight_scale"])
    if "weight_packed" in found:
        tensors = {name: tensor for name, tensor in found.items() if name.startswith("weight_")}
        words, k = found["weight_packed"].shape[1], int(found["weight_shape"][1])
        return PackedWeight.from_compressed_tensors(**tensors, bits=32 * words // k)
    if "qweight" not in found:
        raise ValueError(f"{file} has no quantised layer named {layer}")
    if found["qweight"].shape[1] != found["scales"].shape[1]:  # AWQ packs along N
        return PackedWeight.from_awq(found["qweight"], found["qzeros"], found["scales"], config.get("group_size"))
    return PackedWeight.from_gptq(
        found["qweight"],
        found["qzeros"],
        found["scales"],
        found.get("g_idx"),
        group_size=config.get("group_size", 128),
        version=2 if config.get("checkpoint_format") == "gptq_v2" else 1,
        bits=config.get("bits", 4),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("layer")
    arguments = parser.parse_args()

    weight = load_layer(arguments.file, arguments.layer)
    x = torch.randn(16, weight.shape[-1], device="cuda", dtype=torch.bfloat16)
    y = gemm.matmul(x, weight.mT)
    exact = x.float() @ weight.dequantize(torch.float32).mT
    print(f"{weight} takes {weight.nbytes} bytes; the relative error is {(y - exact).norm() / exact.norm():.1e}")


if __name__ == "__main__":
    main()
