"""A vision transformer whose patches may overlap. Its weights have timm's names, as published files do."""

import re
from collections import OrderedDict
from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import StochasticDepth

from reidkit.errors import ReidkitError

Transformer = Literal["tiny", "vit_tiny", "vit_base"]
SHAPES = {"tiny": (32, 2, 2), "vit_tiny": (192, 12, 3), "vit_base": (768, 12, 12)}  # width, blocks, heads
PATCH = 16
GOOGLE_NAMES = {  # how the names in Google's files, which are the transformers library's, become timm's
    "vit.embeddings.cls_token": "cls_token",
    "vit.embeddings.position_embeddings": "pos_embed",
    "vit.embeddings.patch_embeddings.projection": "patch_embed.proj",
    "vit.encoder.layer": "blocks",
    "vit.layernorm": "norm",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "attention.attention": "attn",
    "attention.output.dense": "attn.proj",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
}


class SelfAttention(nn.Module):
    """Multi-head self-attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.heads = heads

    def forward(self, tokens: Tensor, kept: int | None) -> Tensor:
        """Attends from the first `kept` tokens, or from all, to all tokens (N, T, D)."""
        projected = self.qkv(tokens).unflatten(2, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))
        attended = F.scaled_dot_product_attention(query[:, :, :kept], key, value)
        return self.proj(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Pre-norm attention and MLP on tokens (N, T, D). An image skips each with probability `drop_path`."""

    def __init__(self, width: int, heads: int, dropout: float, drop_path: float) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attn = SelfAttention(width, heads)
        self.norm2 = nn.LayerNorm(width)
        widen = nn.Linear(width, 4 * width)
        narrow = nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(OrderedDict(fc1=widen, gelu=nn.GELU(), dropout=nn.Dropout(dropout), fc2=narrow))
        self.drop = nn.Sequential(nn.Dropout(dropout), StochasticDepth(drop_path, "row"))

    def forward(self, tokens: Tensor, kept: int | None = None) -> Tensor:
        """Updates the tokens. With `kept`, only that many first tokens are computed."""
        tokens = tokens[:, :kept] + self.drop(self.attn(self.norm1(tokens), kept))
        return tokens + self.drop(self.mlp(self.norm2(tokens)))


class VisionTransformer(nn.Module):
    """A transformer on 16×16 patches that are taken every `stride` pixels."""

    def __init__(
        self, shape: Transformer, image_size: tuple[int, int], stride: int, dropout: float, drop_path: float
    ) -> None:
        super().__init__()
        width, depth, heads = SHAPES[shape]
        self.shape = shape
        self.grid = [(side - PATCH) // stride + 1 for side in image_size]
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + self.grid[0] * self.grid[1], width))
        self.patch_embed = nn.Sequential(OrderedDict(proj=nn.Conv2d(3, width, PATCH, stride)))
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(Block(width, heads, dropout, drop_path * n / (depth - 1)) for n in range(depth))
        self.norm = nn.LayerNorm(width)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the class token (N, D), and the last patches that it reads, as a map (N, D, rows, columns)."""
        patches = self.patch_embed(images).flatten(2).mT
        tokens = torch.cat([self.cls_token.expand(images.shape[0], -1, -1), patches], 1)
        tokens = self.dropout(tokens + self.pos_embed)
        *early, last = self.blocks
        for block in early:
            tokens = block(tokens)
        maps = tokens[:, 1:].mT.unflatten(2, self.grid)
        tokens = last(torch.cat([tokens[:, :1], maps.flatten(2).mT], 1), kept=1)  # so that `maps` has a gradient
        return self.norm(tokens[:, 0]), maps

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        """Loads an ImageNet classifier's weights, under timm's or Google's names. Its head is dropped."""
        try:
            named = {key: v for key, v in timm_names(weights).items() if not key.startswith(("head.", "classifier."))}
            self.load_state_dict(named | {"pos_embed": resized_positions(named["pos_embed"], self.grid)})
        except (KeyError, RuntimeError) as error:
            found = " ".join(str(error).split())
            raise ReidkitError(f"The weights are not a {self.shape} with timm's keys: {found:.400}") from error


def timm_names(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Renames weights to timm's names, and stacks separate query, key and value layers into one."""
    pattern = "|".join(map(re.escape, GOOGLE_NAMES))
    named = {re.sub(pattern, lambda found: GOOGLE_NAMES[found[0]], key): value for key, value in weights.items()}
    for key in [key for key in named if ".query." in key]:
        parts = [named.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        named[key.replace("query", "qkv")] = torch.cat(parts)
    return named


def resized_positions(positions: Tensor, grid: list[int]) -> Tensor:
    """Resizes position embeddings (1, 1 + S², D) to (1, 1 + rows · columns, D), keeping the class token's."""
    side = round((positions.shape[1] - 1) ** 0.5)
    resized = F.interpolate(positions[:, 1:].mT.unflatten(2, (side, side)), grid, mode="bilinear")
    return torch.cat([positions[:, :1], resized.flatten(2).mT], 1)
