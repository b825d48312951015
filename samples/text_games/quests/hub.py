"""Loading a pretrained model by name, as data only: safetensors, and none of its own code."""

from typing import Any

import torch

from ptan2.errors import InputError
from ptan2.run import import_extra
from quests.making import EXTRA

__all__ = ["load_pretrained"]


def load_pretrained(name: str, kind: str, dtype: torch.dtype = torch.float32) -> tuple[Any, Any]:
    """The tokenizer and the model of a hub name or a folder. `kind` is a class of transformers."""
    transformers = import_extra("transformers", "A pretrained model", EXTRA)
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = getattr(transformers, kind).from_pretrained(
            name,
            dtype=dtype,
            trust_remote_code=False,
            use_safetensors=True,
            attn_implementation="eager",  # A model's own config could name a kernel to download.
        )
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot load the model {name!r}: {cause}") from error
    return tokenizer, model.eval().requires_grad_(False)
