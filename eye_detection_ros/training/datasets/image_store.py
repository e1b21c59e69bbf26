"""All training images in one tensor, with sampling that matches `Frame.crop`."""

from collections.abc import Iterable

import cv2
import numpy as np
import torch
from torch import Tensor

from eye_detection_ros.imaging.frame import Pixels

_PYRAMID_LEVELS = 5


class ImageStore:
    """Gray images of any size, each with a pyramid that prevents aliasing in downscaled crops."""

    def __init__(self, images: Iterable[Pixels], device: torch.device) -> None:
        levels = []
        for image in images:
            for _ in range(_PYRAMID_LEVELS):
                levels.append(image)
                height, width = image.shape
                if min(height, width) >= 2:
                    even = image[: height // 2 * 2, : width // 2 * 2]
                    image = cv2.resize(even, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
        offsets = np.cumsum([0] + [level.size for level in levels[:-1]])
        layout = np.column_stack([offsets, [level.shape for level in levels]])
        self._layout = torch.from_numpy(layout).view(-1, _PYRAMID_LEVELS, 3).to(device)
        self._pixels = torch.from_numpy(np.concatenate([level.ravel() for level in levels])).to(device)

    def get_sizes(self, image_index: Tensor) -> tuple[Tensor, Tensor]:
        """Return the widths and heights, each of shape (n, 1, 1)."""
        layout = self._layout[image_index, 0]
        return layout[:, 2, None, None], layout[:, 1, None, None]

    def sample(self, image_index: Tensor, x: Tensor, y: Tensor, step_px: Tensor) -> Tensor:
        """Interpolate bilinearly at (n, rows, columns) positions `step_px` apart, replicating the border."""
        level = step_px.flatten().log2().floor().clamp(0, _PYRAMID_LEVELS - 1)
        scale = (0.5**level)[:, None, None]
        x, y = (torch.addcmul(0.5 * scale - 0.5, scale, value) for value in (x, y))
        layout = self._layout[image_index, level.long()]
        return self._sample_with_torch(layout, x, y) if x.is_cuda else self._sample_with_opencv(layout, x, y)

    def _sample_with_opencv(self, layout: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """On a CPU this is several times faster than indexing a tensor."""
        pixels = self._pixels.numpy()
        crops = [
            cv2.remap(
                pixels[offset : offset + height * width].reshape(height, width),
                map_x,
                map_y,
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REPLICATE,
            )
            for (offset, height, width), map_x, map_y in zip(
                layout.tolist(), x.numpy(), y.numpy(), strict=True
            )
        ]
        return torch.from_numpy(np.stack(crops)).float()

    def _sample_with_torch(self, layout: Tensor, x: Tensor, y: Tensor) -> Tensor:
        offset, height, width = layout[..., None, None].unbind(1)
        x, y = torch.minimum(x.clamp(min=0), width - 1), torch.minimum(y.clamp(min=0), height - 1)
        column, row = x.long(), y.long()
        top_left = offset + row * width + column
        column_step, row_step = column < width - 1, (row < height - 1) * width
        x_fraction = x - column
        top, bottom = (
            torch.lerp(self._gather(left), self._gather(left + column_step), x_fraction)
            for left in (top_left, top_left + row_step)
        )
        return torch.lerp(top, bottom, y - row)

    def _gather(self, indices: Tensor) -> Tensor:
        return self._pixels.index_select(0, indices.flatten()).view(indices.shape).float()
