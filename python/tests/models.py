"""Small modules in the styles that people write."""

import torch.nn.functional as F
from torch import nn


class Attention(nn.Module):
    def __init__(self, bias=True):
        super().__init__()
        self.q, self.k, self.v = nn.Linear(16, 32, bias), nn.Linear(16, 16, bias), nn.Linear(16, 16, bias)
        self.o = nn.Linear(32, 16)

    def forward(self, x, *, causal=True):
        batch, tokens, _ = x.shape
        q = self.q(x)
        k = self.k(x)
        v = self.v(x).view(batch, tokens, -1, 8).transpose(1, 2)
        q = q.view(batch, tokens, -1, 8).transpose(1, 2)
        k = k.view(batch, tokens, -1, 8).transpose(1, 2)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
        return self.o(heads.transpose(1, 2).flatten(2))


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(16, 32, False), nn.Linear(16, 32, False), nn.Linear(32, 16)
        self.act = nn.SiLU()

    def forward(self, x):
        return self.down(self.act(self.gate(x)) * self.up(x))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.mlp = Attention(), Gated()
        self.head = nn.Sequential(nn.Linear(16, 24), nn.GELU(), nn.Linear(24, 16))

    def forward(self, x):
        x = x + self.attention(x)
        return self.head(x + self.mlp(x))
