"""AGW's non-local block."""

from torch import Tensor, nn


class NonLocal(nn.Module):
    """x + BN(W y), with y_i = q_i · mean_j(k_j v_j) over all pixels j. Maps are (N, C, H, W).

    Queries, keys and values have one channel each and there is no softmax, so multiplying keys by values first is
    exact, and the pixel-by-pixel matrix is never formed. The BN scale starts at zero, which makes it the identity.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, 3, 1)
        self.expand = nn.Conv2d(1, channels, 1)
        self.norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, maps: Tensor) -> Tensor:
        query, key, value = self.project(maps).float().split(1, dim=1)
        attended = query * (key * value).mean((2, 3), keepdim=True)
        return maps + self.norm(self.expand(attended))
