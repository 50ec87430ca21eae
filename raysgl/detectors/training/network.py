"""A trained one-hidden-layer autoencoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysgl.numerics import squared_norms


@dataclass
class Network:
    """One autoencoder as the trainer leaves it. Both matrices have a row per hidden unit."""

    encoder: np.ndarray
    hidden_bias: np.ndarray
    decoder: np.ndarray
    output_bias: np.ndarray
    relu_output: bool = False

    @classmethod
    def of_prototypes(cls, prototypes: np.ndarray) -> "Network":
        """With this bias, the unit with the largest input is the nearest prototype's."""
        return cls(prototypes, -squared_norms(prototypes) / 2, prototypes, np.zeros(prototypes.shape[1], np.float32))

    def reconstruct(self, rows: np.ndarray) -> np.ndarray:
        output = np.maximum(rows @ self.encoder.T + self.hidden_bias, 0) @ self.decoder + self.output_bias
        return np.maximum(output, 0) if self.relu_output else output

    def errors(self, rows: np.ndarray) -> np.ndarray:
        return squared_norms(self.reconstruct(rows) - rows)

    def resized(self, hidden: int) -> "Network":
        """With its last hidden units cut off, or with dead ones added."""

        def fitted(array: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [array[:hidden], np.zeros((max(hidden - len(array), 0), *array.shape[1:]), array.dtype)]
            )

        return Network(
            fitted(self.encoder), fitted(self.hidden_bias), fitted(self.decoder), self.output_bias, self.relu_output
        )

    def penalty(self, mu: float) -> float:
        """Ω of Eq. 7. A group is one neuron's outgoing weights."""
        groups = np.linalg.norm(self.encoder, axis=0).sum() + np.linalg.norm(self.decoder, axis=1).sum()
        return float(mu * groups + (1 - mu) * (np.abs(self.encoder).sum() + np.abs(self.decoder).sum()))


def sparsity(networks: Sequence[Network]) -> dict[str, float]:
    """The shares of zero weights and of zeroed groups; the groups also as inputs and hidden units apart."""
    inputs = np.concatenate([~net.encoder.any(axis=0) for net in networks])
    hidden = np.concatenate([~net.decoder.any(axis=1) for net in networks])
    used = sum(np.count_nonzero(net.encoder) + np.count_nonzero(net.decoder) for net in networks)
    return {
        "neuron_sparsity": float(np.concatenate([inputs, hidden]).mean()),
        "weight_sparsity": float(1 - used / sum(2 * net.encoder.size for net in networks)),
        "input_sparsity": float(inputs.mean()),
        "hidden_sparsity": float(hidden.mean()),
    }
