"""Trained autoencoders, summed and pruned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from raysgl.detectors.training.network import Network


@dataclass
class Ensemble:
    """A weighted sum of autoencoders, pruned and joined into one wide network.

    Dead hidden units are dropped, constant ones are folded into the output bias, and inputs that
    no member reads leave the encoder. They are still reconstructed, so no score changes.
    """

    inputs: np.ndarray
    encoder: np.ndarray
    hidden_bias: np.ndarray
    decoder: np.ndarray
    output_biases: np.ndarray
    bounds: np.ndarray  # member t owns the hidden units bounds[t]:bounds[t + 1]
    coefficients: np.ndarray
    relu_output: bool

    @classmethod
    def prune(cls, networks: Sequence[Network], coefficients: Sequence[float] | np.ndarray) -> "Ensemble":
        encoders, hidden_biases, decoders, output_biases = [], [], [], []
        for net, coefficient in zip(networks, coefficients, strict=True):
            varies = net.encoder.any(axis=1)
            live = varies & net.decoder.any(axis=1) & (coefficient != 0)
            encoders.append(net.encoder[live])
            hidden_biases.append(net.hidden_bias[live])
            decoders.append(net.decoder[live])
            output_biases.append(net.output_bias + np.maximum(net.hidden_bias[~varies], 0) @ net.decoder[~varies])
        encoder = np.concatenate(encoders)
        inputs = np.flatnonzero(encoder.any(axis=0))
        return cls(
            inputs=inputs,
            encoder=np.ascontiguousarray(encoder[:, inputs]),
            hidden_bias=np.concatenate(hidden_biases),
            decoder=np.concatenate(decoders),
            output_biases=np.stack(output_biases),
            bounds=np.cumsum([0, *map(len, encoders)]),
            coefficients=np.asarray(coefficients, dtype=np.float32),
            relu_output=networks[0].relu_output,
        )

    def reconstruct(self, rows: np.ndarray) -> np.ndarray:
        if self.relu_output:
            return sum(self.contributions(rows), np.zeros_like(rows))
        hidden = self._hidden(rows)
        hidden *= np.repeat(self.coefficients, np.diff(self.bounds))
        output = hidden @ self.decoder
        output += self.coefficients @ self.output_biases
        return output

    def contributions(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Each member's output, times its coefficient."""
        hidden = self._hidden(rows)
        for t, (start, stop) in enumerate(pairwise(self.bounds)):
            output = hidden[:, start:stop] @ self.decoder[start:stop] + self.output_biases[t]
            yield self.coefficients[t] * (np.maximum(output, 0) if self.relu_output else output)

    def _hidden(self, rows: np.ndarray) -> np.ndarray:
        reads_all = len(self.inputs) == rows.shape[1]
        inputs = rows if reads_all else rows.take(self.inputs, axis=1)
        hidden = inputs @ self.encoder.T
        hidden += self.hidden_bias
        return np.maximum(hidden, 0, out=hidden)
