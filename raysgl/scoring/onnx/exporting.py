"""torch's exporter, without its chatter."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx
import torch

from raysgl.errors import RaysglError, describe
from raysgl.features.graph import OPSET

MAX_BYTES = 2**31 - 2**26  # of weights; a protobuf ends at 2 GiB


class Input(NamedTuple):
    name: str
    example: torch.Tensor
    free_axes: Sequence[int]


def exported(module: torch.nn.Module, inputs: Sequence[Input], outputs: list[str]) -> onnx.ModelProto:
    if sum(tensor.nbytes for tensor in module.state_dict().values()) > MAX_BYTES:
        raise RaysglError("The models are over 2 GiB, the limit for an ONNX file. Choose a smaller --method.")
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                module.eval(),
                tuple(one.example for one in inputs),
                input_names=[one.name for one in inputs],
                output_names=outputs,
                dynamic_shapes=tuple(dict.fromkeys(one.free_axes, torch.export.Dim.DYNAMIC) for one in inputs),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except Exception as error:
        raise RaysglError(f"torch cannot export this model to ONNX: {describe(error.__cause__ or error)}") from error
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # they hold stack traces, with this machine's paths
    return model


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
