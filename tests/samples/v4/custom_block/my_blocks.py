import torch


class ScaledSum(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.full((1,), config.options["start"]))

    def forward(self, x, mask):
        return self.scale * (x * mask[..., None]).sum(1)
