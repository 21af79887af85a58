"""Synchronised batch normalisation that, unlike torch's ``SyncBatchNorm``, also runs on CPUs."""

import torch
from torch import Tensor, distributed, nn
from torch.distributed.nn.functional import all_reduce

_REDUCED_DIMS = (0, 2, 3)


class DistributedBatchNorm2d(nn.BatchNorm2d):
    """Computes its statistics over the whole batch, of which each worker holds a shard."""

    def forward(self, x: Tensor) -> Tensor:
        is_distributed = distributed.is_initialized() and distributed.get_world_size() > 1
        if not (self.training and is_distributed):
            return super().forward(x)

        x_float = x.float()
        local_variance, local_mean = torch.var_mean(x_float, _REDUCED_DIMS, correction=0)
        local_mean = local_mean.double()
        local_moments = torch.stack(
            [torch.ones_like(local_mean), local_mean, local_variance.double() + local_mean**2]
        )
        count, sums, squared_sums = all_reduce(local_moments * x[:, 0].numel())
        mean = (sums / count).float()
        variance = (squared_sums / count - (sums / count) ** 2).float()

        with torch.no_grad():
            unbiased_variance = variance * (count / (count - 1)).float()
            self.get_buffer("running_mean").lerp_(mean, self.momentum or 0)
            self.get_buffer("running_var").lerp_(unbiased_variance, self.momentum or 0)
            self.get_buffer("num_batches_tracked").add_(1)

        scale = self.weight * (variance + self.eps).rsqrt()
        shift = self.bias - mean * scale
        return torch.addcmul(shift[:, None, None], x_float, scale[:, None, None]).to(x.dtype)
