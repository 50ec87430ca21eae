"""The text half of an image-text model."""

from collections.abc import Sequence

import numpy as np

from raysgl.data.backbone import Backbone
from raysgl.errors import RaysglError, describe
from raysgl.features.backbones import tokenizer_folder
from raysgl.numerics import unit_rows

BATCH = 32
TOKENS = 64  # SigLIP was trained on texts padded to this length


def embed_texts(backbone: Backbone, texts: Sequence[str]) -> np.ndarray:
    """A worker's task."""
    import torch
    from transformers import AutoTokenizer

    from raysgl.features.networks import load_pretrained, quietly

    folder = tokenizer_folder(backbone)
    try:
        with quietly():
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model = load_pretrained(folder)[0].text_model.eval()
    except Exception as error:
        raise RaysglError(f"{backbone.name} is not a SigLIP model with its tokenizer: {describe(error)}") from error
    vectors = []
    with torch.inference_mode():
        for start in range(0, len(texts), BATCH):
            batch = list(texts[start : start + BATCH])
            tokens = tokenizer(batch, padding="max_length", max_length=TOKENS, truncation=True, return_tensors="pt")
            vectors.append(model(input_ids=tokens["input_ids"]).pooler_output.numpy())
    return unit_rows(np.concatenate(vectors))
