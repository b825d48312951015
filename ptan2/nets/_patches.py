"""A pixel encoder that is quick on a CPU, because it skips what never changes."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ptan2._util import _checks
from ptan2.devices import to_tensors
from ptan2.errors import InputError
from ptan2.nets import _packed
from ptan2.nets._layer import Layer

# A patch is scaled to about this length, unless its own, in grey levels, is as faint as the floor.
_LENGTH, _FLOOR = 4.0, 32.0
# With more of the patches changed than this, picking them out costs more than it saves.
_SPARSE_LIMIT = 0.6
_MOST_PIXELS = 2**24
# A packed image that would be larger than one 84×84 frame is compressed.
_MOST_BYTES = 84 * 84


class PatchEncoder(Layer):
    """Two convolutions without overlap or bias, over uint8 images minus their background.

    The first maps each `patch`×`patch` square of pixels to `channels[0]` features, and the
    second each `block`×`block` square of patches to `channels[1]`. With no overlap they are
    matrix products. With no bias, a patch of pure background gives zeros, so on a CPU only the
    patches that differ from it are computed; elsewhere all are, with the same result.

    Before the first convolution, most of each pixel's mean over the stacked frames is subtracted,
    and each patch is scaled to a fixed norm. A small object that moves then counts for as much as
    a large one that does not.

    Args:
        shape: [C, H, W]. Sides are padded with background to a multiple of `patch * block`.
        still: The weight of what does not move: the share of each pixel's mean over the frames
            that is kept. At 0 the net sees only motion. With much more than the default, it
            overfits to static details, such as the digits of the score.
        bfloat16: Multiply in bfloat16, which pays where `devices.fast_dtype` says so. Weights
            and the output stay float32.
    """

    background: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        patch: int = 5,
        block: int = 5,
        channels: Sequence[int] = (32, 64),
        still: float = 0.03,
        bfloat16: bool = False,
    ) -> None:
        super().__init__()
        if len(shape) != 3:
            raise InputError(f"Expected an image shape of [C, H, W], not {tuple(shape)}.")
        depth, height, width = shape
        self._patch, self._block = _checks.count("patch", patch), _checks.count("block", block)
        self._rows, self._columns = (math.ceil(side / (patch * block)) for side in (height, width))
        self._still = _checks.fraction("still", still)
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32
        self.patches = nn.Linear(depth * patch**2, channels[0], bias=False)
        self.blocks = nn.Linear(block**2 * channels[0], channels[1], bias=False)
        self.out_features = self._rows * self._columns * channels[1]
        self._places = self._rows * self._columns * block**2
        if self._places >= 2**15:
            raise InputError(f"An image of {tuple(shape)} has too many patches. Use larger ones.")
        if self._places * depth * patch**2 > _MOST_PIXELS:
            raise InputError(
                f"Padded to whole blocks, an image of {tuple(shape)} has over {_MOST_PIXELS:,} "
                "values. Use smaller images or blocks."
            )
        self.register_buffer("background", torch.zeros(tuple(shape), dtype=torch.uint8))
        # For each point of the screen, which patch it is in.
        layout = self._cut(torch.arange(1, math.prod(shape) + 1).view(1, *shape)).flatten().numpy()
        place = layout.argsort()[-math.prod(shape) :]
        self._patch_of = place[: height * width] // self.patches.in_features
        # For each patch, its pixels. Padding repeats pixel 0, and is marked as outside.
        self._pixels_of = np.maximum(layout - 1, 0).reshape(self._places, -1)
        self._inside = (layout > 0).reshape(self._places, -1)

    def fit_background(self, images: np.ndarray) -> None:
        """Take each pixel's median over `images`, [N, C, H, W], as the background."""
        self.background.copy_(torch.from_numpy(np.median(images, axis=0).astype(np.uint8)))

    def use_float32(self) -> None:
        """Multiply in float32 from now on, whatever `bfloat16` said."""
        self._dtype = torch.float32

    def pack(self, images: np.ndarray) -> list[bytes]:
        """Each image as just its changed patches, which `forward` takes in place of images.

        Finding the patches costs more than both layers. Packing observations as they leave the
        env (`envs.MapObservations`) pays that once, and not each time that they are replayed.
        Where much of the screen has changed, as when it scrolls, the patches' own pixels are
        compressed instead, so that replay takes no more memory than it would with frames.
        """
        self._check(torch.from_numpy(images))
        ids, pixels, values = self._read(images, self._changed_patches(images))
        owners, places = np.divmod(ids, self._places)
        rows = _packed.as_rows(places, values.half().numpy())
        ends = owners.searchsorted(np.arange(len(images) + 1))
        packed = []
        for start, end in pairwise(ends):
            if rows[start:end].nbytes <= _MOST_BYTES:
                packed.append(rows[start:end].tobytes())
            else:
                packed.append(_packed.compress(places[start:end], pixels[start:end]))
        return packed

    def forward(self, images: Tensor | list[bytes]) -> Tensor:
        if isinstance(images, list):
            return self._sparse(*self._unpack(images), len(images))
        self._check(images)
        if images.is_cpu and not torch.compiler.is_compiling():
            ids = self._changed_patches(images.numpy())
            if len(ids) <= _SPARSE_LIMIT * len(images) * self._places:
                ids, _, values = self._read(images.numpy(), ids)
                return self._sparse(ids, values, len(images))
        return self._dense(images)

    def _dense(self, images: Tensor) -> Tensor:
        x = self._normalise(self._cut(images.to(self._dtype).sub_(self.background)))
        x = self._layer(self.patches, x).view(-1, self.blocks.in_features)
        return self._layer(self.blocks, x).view(images.shape[0], -1).float()

    def _sparse(self, ids: np.ndarray, values: Tensor, count: int) -> Tensor:
        """`_dense` for `count` images whose patches are all zero but for `values`, at `ids`."""
        x = self._layer(self.patches, values.to(self.background.device, self._dtype))
        # Each place in a block has weights of its own. Sort the patches into one stack per place,
        # padded with zeros to one height, multiply the stacks, and add up each block's products.
        places, channels = self._block**2, x.shape[1]
        blocks, place = np.divmod(ids, places)
        rows, height = _stack_rows(place, places)
        owners = np.zeros(places * height, np.int64)
        owners[rows] = blocks
        stacks = x.new_zeros(len(owners), channels)
        stacks[to_tensors(rows, x.device)] = x  # MPS has no index_copy_ before torch 2.8.
        weights = self.blocks.weight.to(self._dtype).view(-1, places, channels).permute(1, 2, 0)
        products = stacks.view(places, height, channels).bmm(weights).flatten(0, 1).float()
        sums = products.new_zeros(count * self._rows * self._columns, products.shape[1])
        return sums.index_add_(0, to_tensors(owners, x.device), products).relu_().view(count, -1)

    def _changed_patches(self, images: np.ndarray) -> np.ndarray:
        """The ids of the patches that differ from the background, counted over all `images`."""
        changed = (images != self.background.numpy(force=True)).any(axis=1)
        image, point = np.divmod(np.flatnonzero(changed), len(self._patch_of))
        present = np.zeros((len(images), self._places), bool)
        present[image, self._patch_of[point]] = True
        return np.flatnonzero(present)

    def _read(self, images: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """The ids, pixels and values of those of the patches `ids` that the net can see."""
        owners, places = np.divmod(ids, self._places)
        pixels = images.take(self._pixels_of[places] + owners[:, None] * self.background.numel())
        values = self._values_of(places, pixels)
        if self._still:
            return ids, pixels, values
        moving = np.flatnonzero(values.numpy().any(axis=1))
        return ids[moving], pixels[moving], values[torch.from_numpy(moving)]

    def _unpack(self, packed: list[bytes]) -> tuple[np.ndarray, Tensor]:
        """The ids and values of the images' patches. Those of compressed images come last."""
        width = self.patches.in_features
        first_ids = np.arange(0, len(packed) * self._places, self._places)
        plain = [b"" if _packed.is_compressed(image) else image for image in packed]
        counts, places, halves = _packed.read_rows(plain, width)
        ids, values = first_ids.repeat(counts) + places, torch.from_numpy(halves).float()
        if others := [i for i, image in enumerate(packed) if _packed.is_compressed(image)]:
            counts, places, pixels = _packed.read_compressed([packed[i] for i in others], width)
            ids = np.concatenate([ids, first_ids[others].repeat(counts) + places])
            values = torch.cat([values, self._values_of(places, pixels)])
        return ids, values

    def _values_of(self, places: np.ndarray, pixels: np.ndarray) -> Tensor:
        background = self.background.numpy(force=True).take(self._pixels_of)
        difference = np.subtract(pixels, background.take(places, axis=0), dtype=np.int16)
        if not self._inside.all():
            difference *= self._inside[places]
        return self._normalise(torch.from_numpy(difference.astype(np.float32)))

    def _normalise(self, patches: Tensor) -> Tensor:
        """It overwrites `patches`, since a copy takes as long as the arithmetic."""
        frames = patches.view(patches.shape[0], len(self.background), self._patch**2)
        share = (1 - self._still) / frames.shape[1]
        moving = frames.sub_(frames.sum(1, keepdim=True), alpha=share).flatten(1)
        lengths: Tensor = torch.linalg.vector_norm(moving, dim=1, keepdim=True)
        return moving.mul_(_LENGTH / (lengths + _FLOOR))

    def _check(self, images: Tensor) -> None:
        if images.dtype is not torch.uint8 or images.shape[1:] != self.background.shape:
            raise InputError(
                f"Expected uint8 images of {list(self.background.shape)}, "
                f"not {images.dtype} of {list(images.shape[1:])}."
            )

    def _layer(self, layer: nn.Linear, x: Tensor) -> Tensor:
        return F.linear(x, layer.weight.to(self._dtype)).relu_()

    def _cut(self, images: Tensor) -> Tensor:
        """[B, C, H, W] to one row per patch, with the patches of a block next to each other."""
        count, depth, height, width = images.shape
        patch, block, side = self._patch, self._block, self._patch * self._block
        if height % side or width % side:
            images = F.pad(images, (0, -width % side, 0, -height % side))
        x = images.reshape(count, depth, self._rows, block, patch, self._columns, block, patch)
        return x.permute(0, 2, 5, 3, 6, 1, 4, 7).reshape(-1, depth * patch**2)


def _stack_rows(groups: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """Each item's row when `count` groups are stacked at one height each, and that height."""
    sizes = np.bincount(groups, minlength=count)
    height = int(sizes.max())
    padding_before = np.arange(count) * height - (sizes.cumsum() - sizes)
    rows = np.empty_like(groups)
    order = groups.astype(np.int16).argsort(kind="stable")  # A radix sort, at this width.
    rows[order] = np.arange(len(groups)) + padding_before.repeat(sizes)
    return rows, height
