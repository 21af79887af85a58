"""The tagger's network: convolutions for local detail, and a bidirectional LSTM for context.

The names and the order of the submodules are part of stored models and checkpoints.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, gelu, max_pool1d

from lithoflow.ml.nn.sequence_labelling import reverse_padded_sequences


class TaggingNetwork(nn.Module):
    """Maps (holes, steps, feature_count + 1) to logits of shape (holes, steps, class_count).

    The last input channel is 1 within the hole and 0 in padding, which affects no output.
    """

    def __init__(
        self, feature_count: int, class_count: int, width: int, kernel_size: int, pool_size: int
    ) -> None:
        super().__init__()
        self.pool_size = pool_size
        self.mix = nn.Linear(feature_count, width)  # input projection
        self.first = nn.Conv1d(width, width, kernel_size, padding="same")
        self.second = nn.Conv1d(width, width, kernel_size, padding="same")
        self.last = nn.Conv1d(width, width, kernel_size, padding="same", dilation=2)
        self.down = nn.LSTM(width, width, batch_first=True)
        self.up = nn.LSTM(width, width, batch_first=True)
        self.join = nn.Linear(2 * width, width)  # projects the outputs of both directions
        self.classify = nn.Linear(width, class_count)

    def forward(self, x: Tensor) -> Tensor:
        mask = x[:, None, :, -1]
        local_features = self.mix(x[..., :-1]).transpose(1, 2) * mask
        for convolution in self.first, self.second:
            local_features = (local_features + gelu(convolution(local_features))) * mask

        pooled = avg_pool1d(local_features, self.pool_size).transpose(1, 2)
        lengths = max_pool1d(mask, self.pool_size).sum(2).long()
        downward = self.down(pooled)[0]
        upward = self.up(reverse_padded_sequences(pooled, lengths))[0]
        upward = reverse_padded_sequences(upward, lengths)
        context = self.join(torch.cat([downward, upward], 2)).transpose(1, 2)

        features = (local_features + context.repeat_interleave(self.pool_size, 2)) * mask
        return self.classify((features + gelu(self.last(features))).transpose(1, 2))


class Ensemble(nn.ModuleList):
    """Networks that train on separate parts of each batch, and average their probabilities."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            parts = x.tensor_split(len(self))
            return torch.cat([member(part) for member, part in zip(self, parts, strict=True)])
        return torch.stack([member(x).log_softmax(2) for member in self]).logsumexp(0)
