"""Algorithm 2 as anyone would first write it: one network, autograd, one update per tensor.

It is the tests' reference and the benchmarks' baseline.
"""

from dataclasses import replace

import numpy as np
import torch

from raysgl.detectors.training.network import Network
from raysgl.detectors.training.plan import SMOOTHING, Job, Training, draw_start, make_plan


def train_plainly(job: Job, training: Training, device: str = "cpu") -> Network:
    start, order = draw_start(replace(training, hidden=job.hidden or training.hidden), job.seed, *job.rows.shape)
    negative_batches = make_plan(job, training, start, order).negative_batches
    rows = torch.tensor(job.rows, device=device)
    targets = rows if job.targets is None else torch.tensor(job.targets, device=device)
    relative = np.ones(len(rows)) if job.weights is None else job.weights * len(rows)
    weights = torch.tensor(relative, dtype=torch.float32, device=device)
    # A row of w1 or of w2 is one neuron's outgoing weights.
    w1, b1, w2, b2 = parameters = [
        torch.tensor(value.copy(), device=device, requires_grad=True)
        for value in (start.encoder.T, start.hidden_bias, start.decoder, start.output_bias)
    ]
    caches = [torch.zeros_like(parameter) for parameter in parameters]
    batches = [torch.tensor(step[step >= 0], device=device) for step in order]
    for batch, drawn in zip(batches, negative_batches, strict=True):
        x = rows[batch]
        output = torch.relu(x @ w1 + b1) @ w2 + b2
        if training.relu_output:
            output = torch.relu(output)
        errors = ((output - (x if job.targets is None else targets[batch])) ** 2).sum(dim=1)
        loss = (weights[batch] * errors).mean()
        if job.negatives is not None:
            others = torch.tensor(job.negatives[drawn], device=device)
            other_errors = ((torch.relu(others @ w1 + b1) @ w2 + b2 - others) ** 2).sum(dim=1)
            pairs = torch.nn.functional.softplus(3 * (errors.log()[:, None] - other_errors.log()) + 2)
            exposure = (weights[batch][:, None] * pairs).mean()
            loss = (loss + job.exposure * rows.shape[1] * exposure) / (1 + job.exposure)
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            for parameter, gradient, cache in zip(parameters, gradients, caches, strict=True):
                cache += gradient**2
                eta = training.rate(rows.shape[1]) / torch.sqrt(cache + SMOOTHING)
                parameter -= eta * gradient
                if parameter.ndim == 2:
                    norms = parameter.norm(dim=1, keepdim=True).clamp_min(1e-15)
                    parameter *= torch.relu(1 - job.lam * job.mu * eta / norms)
                    parameter.copy_(parameter.sign() * torch.relu(parameter.abs() - job.lam * (1 - job.mu) * eta))
    w1, b1, w2, b2 = (parameter.detach().cpu().numpy() for parameter in parameters)
    return Network(w1.T, b1, w2, b2, training.relu_output)


def train_prototypes_plainly(job: Job, training: Training) -> np.ndarray:
    """The same for a network in which only the nearest unit fires."""
    hidden = job.hidden or training.hidden
    _, order = draw_start(replace(training, hidden=hidden), job.seed, *job.rows.shape)
    rows = torch.tensor(job.rows)
    weights = torch.tensor(np.ones(len(rows)) if job.weights is None else job.weights * len(rows), dtype=torch.float32)
    prototypes = rows[order.ravel()[:hidden]].clone().requires_grad_()
    cache = torch.full_like(prototypes, (2 / hidden) ** 2)
    for step in order:
        batch = torch.tensor(step[step >= 0])
        errors = ((rows[batch][:, None] - prototypes) ** 2).sum(dim=2).min(dim=1).values
        (gradient,) = torch.autograd.grad((weights[batch] * errors).mean(), [prototypes])
        with torch.no_grad():
            cache += gradient**2
            eta = training.rate(rows.shape[1]) / torch.sqrt(cache + SMOOTHING)
            prototypes -= eta * gradient
            prototypes *= torch.relu(1 - job.lam * job.mu * eta / prototypes.norm(dim=1, keepdim=True).clamp_min(1e-15))
            prototypes.copy_(prototypes.sign() * torch.relu(prototypes.abs() - job.lam * (1 - job.mu) * eta))
    return prototypes.detach().numpy()
