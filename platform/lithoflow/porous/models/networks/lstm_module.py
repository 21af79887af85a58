"""The torch module of the ``lstm`` model, separate so that the registry does not import torch."""

import torch
from torch import Tensor, nn


class LstmRegressor(nn.Module):
    """A stacked LSTM whose last hidden state feeds two dense layers.

    The attribute names ``lstm`` and ``head`` are stored in ``arrays.safetensors``.
    """

    def __init__(
        self, channel_count: int, hidden_size: int, layer_count: int, dense_size: int
    ) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channel_count, hidden_size, layer_count, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(hidden_size, dense_size), nn.ReLU(), nn.Linear(dense_size, 1)
        )
        with torch.no_grad():
            for name, bias in self.lstm.named_parameters():
                if name.startswith("bias_hh"):
                    # The gates start with time constants of 2 to 100 steps, so that early steps
                    # influence the output.
                    log_time_constants = torch.logspace(0, 2, hidden_size, device="cpu").log()
                    bias[:hidden_size] = -log_time_constants  # input gate
                    bias[hidden_size : 2 * hidden_size] = log_time_constants  # forget gate

    def forward(self, sequences: Tensor) -> Tensor:
        """Map sequences of shape (batch, steps, channels) to predictions of shape (batch,)."""
        hidden_states, _ = self.lstm(sequences)
        predictions: Tensor = self.head(hidden_states[:, -1])[:, 0]
        return predictions
