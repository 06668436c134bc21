"""What PyTorch's own operators give."""

import torch
import torch.nn.functional as F

FUNCTIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
}
GATES = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh", "clamped_swiglu": None}
ACTIVATIONS = [*FUNCTIONS, *GATES]


def activate(values, activation):
    if activation in GATES:
        gate, up = values.chunk(2, -1)
        if activation == "clamped_swiglu":
            return (up.clamp(-7, 7) + 1) * F.silu(1.702 * gate.clamp(max=7)) / 1.702
        return FUNCTIONS[GATES[activation]](gate) * up
    return FUNCTIONS[activation](values)


def integers(*shape, device, dtype=torch.float32):
    """Small whole numbers, whose products are exact in any order."""
    return torch.randint(-3, 4, shape).to(device, dtype)


def assert_equal(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def assert_near(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
