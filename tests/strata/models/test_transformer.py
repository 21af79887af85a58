"""The encoder-decoder Transformer."""

import torch

from lithoflow.strata.models.transformer import Transformer


@torch.no_grad()
def test_autoregressive_decoding_matches_teacher_forcing():
    torch.manual_seed(0)
    network = Transformer(4, 3, width=8, layer_count=2, dropout=0, use_teacher_forcing=False).eval()
    x = torch.randn(2, 12, 6)
    x[..., -1] = 1  # no padding
    autoregressive_logits = network(x)

    x[:, 0, -2] = -1  # the start token
    x[:, 1:, -2] = autoregressive_logits.argmax(2)[:, :-1]
    network.use_teacher_forcing = True
    assert torch.allclose(network(x), autoregressive_logits, atol=1e-5)
