"""An encoder-decoder Transformer that emits one label for each step.

The names and the order of the submodules are part of stored models and checkpoints.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

_HEAD_COUNT = 4

type _EncoderMemory = tuple[Tensor, Tensor]
"""The encoder's keys and values for one decoder block, and their padding mask."""


class Transformer(nn.Module):
    """Maps (holes, steps, feature_count + 2) to logits of shape (holes, steps, class_count).

    The last two input channels are the label of the previous step, and the padding mask.

    Attributes:
        use_teacher_forcing: Whether the decoder reads the previous labels from the input. If
            False, it reads its own predictions.
    """

    def __init__(
        self,
        feature_count: int,
        class_count: int,
        width: int,
        layer_count: int,
        dropout: float,
        use_teacher_forcing: bool = True,
    ) -> None:
        super().__init__()
        self.use_teacher_forcing = use_teacher_forcing
        self.read = nn.Linear(feature_count, width)  # input projection
        self.embed = nn.Embedding(class_count + 1, width)  # token 0 is the start token
        self.encoder = nn.ModuleList(
            _Block(width, dropout, has_cross_attention=False) for _ in range(layer_count)
        )
        self.decoder = nn.ModuleList(
            _Block(width, dropout, has_cross_attention=True) for _ in range(layer_count)
        )
        self.classify = nn.Linear(width, class_count)

    def forward(self, x: Tensor) -> Tensor:
        mask = x[:, None, None, :, -1] > 0
        positions = _encode_positions(x.shape[1], self.read.out_features).to(x.device)
        encoded = self.read(x[..., :-2]) + positions
        for block in cast(list[_Block], self.encoder):
            encoded = block(encoded, block.own.project_keys_values(encoded), mask)

        blocks = cast(list[_Block], self.decoder)
        memories = [
            (block.cross.project_keys_values(encoded), mask) for block in blocks if block.cross
        ]
        if not self.use_teacher_forcing:
            start_tokens = torch.zeros_like(x[:, :1, 0]).long()
            return self._decode_autoregressively(start_tokens, positions, memories)

        state = self.embed(x[..., -2].long() + 1) + positions
        for block, memory in zip(blocks, memories, strict=True):
            state = block(state, block.own.project_keys_values(state), None, memory, is_causal=True)
        return self.classify(state)

    def _decode_autoregressively(
        self, tokens: Tensor, positions: Tensor, memories: list[_EncoderMemory]
    ) -> Tensor:
        """Decode greedily from the start ``tokens``, with a key-value cache for each block."""
        blocks = cast(list[_Block], self.decoder)
        caches = [torch.empty_like(keys_values) for keys_values, _ in memories]
        step_logits = []
        for step in range(len(positions)):
            state = self.embed(tokens) + positions[step]
            for block, memory, cache in zip(blocks, memories, caches, strict=True):
                cache[..., step : step + 1, :] = block.own.project_keys_values(state)
                state = block(state, cache[..., : step + 1, :], None, memory)
            step_logits.append(self.classify(state))
            tokens = step_logits[-1].argmax(2) + 1
        return torch.cat(step_logits, 1)


class _Attention(nn.Module):
    """Multi-head attention whose keys and values can be cached.

    torch's layers have no such cache, so decoding with them would take cubic time.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.key_and_value = nn.Linear(width, 2 * width)

    def project_keys_values(self, x: Tensor) -> Tensor:
        """Return keys and values with shape (2, holes, heads, steps, width / heads)."""
        return self.key_and_value(x).unflatten(2, (2, _HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)

    def forward(
        self, x: Tensor, keys_values: Tensor, mask: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        queries = self.query(x).unflatten(2, (_HEAD_COUNT, -1)).transpose(1, 2)
        attended = scaled_dot_product_attention(
            queries, keys_values[0], keys_values[1], mask, is_causal=is_causal
        )
        return self.out(attended.transpose(1, 2).flatten(2))


class _Block(nn.Module):
    """A post-norm block of self-attention, optional cross-attention and a feed-forward network."""

    def __init__(self, width: int, dropout: float, has_cross_attention: bool) -> None:
        super().__init__()
        self.own = _Attention(width)  # self-attention
        self.cross = _Attention(width) if has_cross_attention else None
        self.dense = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        norm_count = 3 if has_cross_attention else 2
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(norm_count))
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        x: Tensor,
        keys_values: Tensor,
        mask: Tensor | None,
        memory: _EncoderMemory | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        x = self.norms[0](x + self.dropout(self.own(x, keys_values, mask, is_causal)))
        if self.cross and memory:
            x = self.norms[2](x + self.dropout(self.cross(x, *memory)))
        return self.norms[1](x + self.dropout(self.dense(x)))


def _encode_positions(step_count: int, width: int) -> Tensor:
    """Return sinusoidal position encodings with shape (step_count, width)."""
    angles = torch.arange(step_count)[:, None] * 10_000 ** -torch.linspace(0, 1, width // 2)
    return torch.cat([angles.sin(), angles.cos()], 1)
