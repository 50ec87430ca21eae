"""The torch engine: K networks as one batch of tensors, with gradients by hand and updates in place.

On CUDA the step is captured in a graph, since launching its small kernels costs more than running them.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from raysgl.detectors.training.network import Network
from raysgl.detectors.training.plan import ERROR_FLOOR, MARGIN, SHARPNESS, SMOOTHING, Plan, Training, starting_cache


def train(plans: Sequence[Plan], training: Training, device: str) -> list[Network]:
    """Train the stack. One that does not fit in the device's memory is halved and tried again."""
    try:
        return (_PrototypeStack if training.winner_takes_all else _Stack)(plans, training, torch.device(device)).run()
    except torch.OutOfMemoryError:
        if len(plans) == 1:
            raise
    torch.cuda.empty_cache()
    half = len(plans) // 2
    return train(plans[:half], training, device) + train(plans[half:], training, device)


def proximal(weights: torch.Tensor, eta: torch.Tensor, group: torch.Tensor, lasso: torch.Tensor, dim: int) -> None:
    """Eq. 11 then Eq. 12, in place. The groups run along `dim`; `group` is λμ and `lasso` is λ(1 − μ)."""
    pull = group / torch.linalg.vector_norm(weights, dim=dim, keepdim=True).clamp_min_(1e-15)
    weights.mul_((eta * pull).neg_().add_(1).clamp_min_(0))
    limit = eta * lasso
    weights.sub_(weights.clamp(-limit, limit))


class _Stack:
    def __init__(self, plans: Sequence[Plan], training: Training, device: torch.device) -> None:
        def tensor(values: object) -> torch.Tensor:
            return torch.from_numpy(np.array(values)).to(device)

        self.relu_output, self.device = training.relu_output, device
        # Jobs that share their rows, as a generation's candidates do, share them on the device too.
        inputs = [plan.job.rows for plan in plans]
        targets = [plan.job.rows if plan.job.targets is None else plan.job.targets for plan in plans]
        negatives = [plan.job.rows if plan.job.negatives is None else plan.job.negatives for plan in plans]
        matrices = {id(matrix): matrix for matrix in inputs + targets + negatives}
        starts = np.cumsum([0, *map(len, matrices.values())])
        start_of = dict(zip(matrices, starts, strict=False))
        self.data = tensor(np.concatenate(list(matrices.values())))
        self.row_offset = tensor([[start_of[id(matrix)]] for matrix in inputs])
        self.target_offset = tensor([[start_of[id(matrix)]] for matrix in targets])

        # A job with fewer rows ends early: its rate is zero from then on.
        steps, size = np.max([plan.batches.shape for plan in plans], axis=0)
        self.negatives = first = max(plan.negative_batches.shape[1] for plan in plans)  # they lead each batch
        batches, weights = (np.zeros((steps, len(plans), first + size), dtype) for dtype in (np.int32, np.float32))
        rates = np.zeros((steps, len(plans), 1, 1), np.float32)
        for k, plan in enumerate(plans):
            own_steps, own_size = plan.batches.shape
            batches[:own_steps, k, first : first + own_size] = plan.batches
            weights[:own_steps, k, first : first + own_size] = 2 * plan.batch_weights
            if plan.job.negatives is not None:
                offset = start_of[id(negatives[k])] - start_of[id(inputs[k])]
                batches[:own_steps, k, :first] = plan.negative_batches + offset
            rates[:own_steps, k] = training.rate(self.data.shape[1])
        self.batches, self.weights, self.rates = tensor(batches), tensor(weights[..., None]), tensor(rates)
        self.cursor = torch.zeros(1, dtype=torch.long, device=device)

        self.group = tensor([[[np.float32(plan.job.lam * plan.job.mu)]] for plan in plans])
        self.lasso = tensor([[[np.float32(plan.job.lam * (1 - plan.job.mu))]] for plan in plans])
        self.exposure = tensor([[[np.float32(plan.job.exposure)]] for plan in plans])
        # A network with fewer hidden units is padded with zeros, which have no gradient, and so stay zero.
        self.hidden = [len(plan.start.hidden_bias) for plan in plans]
        starts_padded = [plan.start.resized(max(self.hidden)) for plan in plans]
        self.parameters = [
            tensor([np.atleast_2d(getattr(start, name)) for start in starts_padded])
            for name in ("encoder", "hidden_bias", "decoder", "output_bias")
        ]
        self.caches = [torch.full_like(parameter, SMOOTHING) for parameter in self.parameters]

    def run(self) -> list[Network]:
        step, remaining = self._step, len(self.batches)
        if self.device.type == "cuda":
            step, remaining = self._capture(), remaining - 1
        for _ in range(remaining):
            step()
        arrays = zip(*(parameter.cpu().numpy() for parameter in self.parameters), strict=True)
        networks = [Network(encoder, b1[0], decoder, b2[0], self.relu_output) for encoder, b1, decoder, b2 in arrays]
        return [network.resized(hidden) for network, hidden in zip(networks, self.hidden, strict=True)]

    def _capture(self) -> Callable[[], None]:
        """Take the first step, which warms up cuBLAS, and record the next without running it."""
        with torch.cuda.device(self.device):
            stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self._step()
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, stream=stream):
                self._step()
        return graph.replay

    def _next_batch(self) -> list[torch.Tensor]:
        """Its rows' numbers, twice their weights, and each network's rate."""
        parts = [steps.index_select(0, self.cursor)[0] for steps in (self.batches, self.weights, self.rates)]
        self.cursor += 1
        return parts

    def _step(self) -> None:
        batch, weights, rate = self._next_batch()
        encoder, hidden_bias, decoder, output_bias = self.parameters
        rows = self.data[batch + self.row_offset]
        hidden = torch.baddbmm(hidden_bias, rows, encoder.mT).relu_()
        error = torch.baddbmm(output_bias, hidden, decoder)
        if self.relu_output:
            weights = weights * (error > 0)
        error.sub_(self.data[batch + self.target_offset])
        error.mul_(self._exposed(error, weights) if self.negatives else weights)
        back = torch.bmm(error, decoder.mT).mul_(hidden > 0)
        gradients = (back.mT @ rows, back.sum(1, keepdim=True), hidden.mT @ error, error.sum(1, keepdim=True))
        for parameter, gradient, cache, dim in zip(self.parameters, gradients, self.caches, (1, 0, 2, 0), strict=True):
            eta = cache.addcmul_(gradient, gradient).rsqrt().mul_(rate)
            parameter.addcmul_(eta, gradient, value=-1)
            if dim:
                proximal(parameter, eta, self.group, self.lasso, dim)

    def _exposed(self, error: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """The loss's slope by each row's squared error, on the scale of `weights`."""
        first = self.negatives
        errors = error.square().sum(2, keepdim=True).add_(ERROR_FLOOR)
        logs = errors.log()
        pulls = torch.sigmoid(SHARPNESS * (logs[:, first:] - logs[:, :first].mT) + MARGIN) * weights[:, first:]
        pulls = torch.cat([-pulls.sum(1, keepdim=True).mT, pulls.sum(2, keepdim=True)], dim=1)
        exposed = self.exposure * (error.shape[2] * SHARPNESS / first) * pulls / errors
        return (weights + exposed) / (1 + self.exposure)


class _PrototypeStack(_Stack):
    """Only the nearest unit fires. The decoder's rows are the prototypes, and each is a group of the penalty."""

    def __init__(self, plans: Sequence[Plan], training: Training, device: torch.device) -> None:
        super().__init__(plans, training, device)
        self.prototypes = self.parameters[2]
        self.cache = torch.stack([self.caches[2][0] + starting_cache(hidden) for hidden in self.hidden])
        counts = torch.tensor(self.hidden, device=device)[:, None, None]
        self.is_padding = torch.arange(max(self.hidden), device=device) >= counts

    def run(self) -> list[Network]:
        return [Network.of_prototypes(network.decoder) for network in super().run()]

    def _step(self) -> None:
        batch, weights, rate = self._next_batch()
        rows, prototypes = self.data[batch + self.row_offset], self.prototypes
        inputs = torch.baddbmm(prototypes.square().sum(2)[:, None] / -2, rows, prototypes.mT)
        winners = inputs.masked_fill_(self.is_padding, -torch.inf).argmax(2, keepdim=True).expand_as(rows)
        errors = prototypes.gather(1, winners).sub_(rows).mul_(weights)
        gradient = torch.zeros_like(prototypes).scatter_add_(1, winners, errors)
        eta = self.cache.addcmul_(gradient, gradient).rsqrt().mul_(rate)
        prototypes.addcmul_(eta, gradient, value=-1)
        proximal(prototypes, eta, self.group, self.lasso, 2)
