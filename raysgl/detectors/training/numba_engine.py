"""The CPU engine: a network's whole training as one Numba function, with no Python between steps.

The matrices are too thin for BLAS, which spends its time packing them. The two products here work in
tiles held in vector registers, and read rows through index arrays, so a batch is never copied
and units that no row of the batch activates cost nothing. Numba brings its own compiler.
"""

from collections.abc import Iterable

import numba
import numpy as np

from raysgl.detectors.training import simd
from raysgl.detectors.training.network import Network
from raysgl.detectors.training.plan import ERROR_FLOOR, MARGIN, SHARPNESS, SMOOTHING, Plan, Training
from raysgl.detectors.training.simd import STRIP

TILE = 4
COLUMNS = 4 if simd.WIDE else 2  # of a tile of dot products, whose sums must fit in the registers
ZERO, ONE, TINY, DELTA = np.float32(0), np.float32(1), np.float32(1e-30), np.float32(SMOOTHING)
# Not the whole of fastmath: a diverging network must still end in NaN or infinity.
compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"})


def train(plans: Iterable[Plan], training: Training) -> list[Network]:
    networks, source, rows = [], None, np.empty(0)
    for plan in plans:
        job = plan.job
        if source is None or job.rows is not source.rows or job.negatives is not source.negatives:
            source = job
            rows = aligned(job.rows if job.negatives is None else np.concatenate([job.rows, job.negatives]))
        networks.append(_train_one(plan, rows, training))
    return networks


def _train_one(plan: Plan, rows: np.ndarray, training: Training) -> Network:
    job, start, (hidden, width) = plan.job, plan.start, plan.start.encoder.shape
    spare = -hidden % TILE + TILE  # all-zero units that fill up the last tile
    encoder, decoder = aligned(start.encoder, spare), aligned(start.decoder, spare)
    hidden_bias, output_bias = np.zeros(hidden + spare, np.float32), np.zeros(rows.shape[1], np.float32)
    hidden_bias[:hidden], output_bias[:width] = start.hidden_bias, start.output_bias
    batches, weights = plan.batches, plan.batch_weights
    if short := -batches.shape[1] % TILE:
        batches, weights = (np.pad(steps, [(0, 0), (0, short)]) for steps in (batches, weights))
    negatives = plan.negative_batches.shape[1]  # they go first in each batch, where they leave its padding last
    batches = np.hstack([plan.negative_batches + len(job.rows), batches]).astype(np.int32)
    weights = np.pad(weights, [(0, 0), (negatives, 0)], constant_values=1 / max(negatives, 1))
    targets = rows if job.targets is None else aligned(job.targets)
    penalties = [job.lam * job.mu, job.lam * (1 - job.mu)]
    shares = [1 / (1 + job.exposure), width * job.exposure / (1 + job.exposure)]
    rates = np.array([training.rate(width), *penalties, *shares], np.float32)
    parameters = encoder, hidden_bias, decoder, output_bias
    _train(rows, targets, batches, weights, negatives, *parameters, rates, training.relu_output)
    encoder, decoder = encoder[:hidden, :width].copy(), decoder[:hidden, :width].copy()
    return Network(encoder, hidden_bias[:hidden], decoder, output_bias[:width], training.relu_output)


def aligned(matrix: np.ndarray, extra_rows: int = 0) -> np.ndarray:
    """A copy whose rows start on cache lines and hold whole strips. The zeros added stay zero in training."""
    height, width = matrix.shape
    stride = width + -width % STRIP
    stride += 64 * (stride % 1024 == 0)  # else all rows would compete for the same few sets of the cache
    padded = zeros(height + extra_rows, stride)
    padded[:height, :width] = matrix
    return padded


@compiled
def zeros(height: int, width: int) -> np.ndarray:
    memory = np.zeros(height * width + 16, np.float32)
    start = (64 - np.int64(memory.ctypes.data) % 64) // 4
    return memory[start : start + height * width].reshape((height, width))


@compiled
def dots(a: np.ndarray, ia: np.ndarray, b: np.ndarray, ib: np.ndarray, out: np.ndarray) -> None:
    """out[i, j] = a[ia[i]] · b[ib[j]]"""
    for i in range(0, len(ia), TILE):
        a0, a1, a2, a3 = a[ia[i]], a[ia[i + 1]], a[ia[i + 2]], a[ia[i + 3]]
        for j in range(0, len(ib), COLUMNS):
            b0, b1, b2, b3 = b[ib[j]], b[ib[j + 1]], b[ib[j + COLUMNS - 2]], b[ib[j + COLUMNS - 1]]
            p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = r0 = r1 = r2 = r3 = s0 = s1 = s2 = s3 = ZERO
            for d in range(a.shape[1]):
                p, q, r, s, w, x, y, z = a0[d], a1[d], a2[d], a3[d], b0[d], b1[d], b2[d], b3[d]
                p0, p1, p2, p3 = p0 + p * w, p1 + p * x, p2 + p * y, p3 + p * z
                q0, q1, q2, q3 = q0 + q * w, q1 + q * x, q2 + q * y, q3 + q * z
                r0, r1, r2, r3 = r0 + r * w, r1 + r * x, r2 + r * y, r3 + r * z
                s0, s1, s2, s3 = s0 + s * w, s1 + s * x, s2 + s * y, s3 + s * z
            _put(out, i, j, (p0, q0, r0, s0), (p1, q1, r1, s1))
            if COLUMNS == 4:  # else the compiler drops these sums
                _put(out, i, j + 2, (p2, q2, r2, s2), (p3, q3, r3, s3))


@compiled
def _put(out: np.ndarray, i: int, j: int, left: tuple[np.float32, ...], right: tuple[np.float32, ...]) -> None:
    for k in range(TILE):
        out[i + k, j], out[i + k, j + 1] = left[k], right[k]


@compiled
def _mix(c: np.ndarray, b: np.ndarray, ib: np.ndarray, out: np.ndarray, io: np.ndarray) -> None:
    """out[io[i]] = Σⱼ c[i, j] · b[ib[j]]"""
    for d in range(0, b.shape[1], STRIP):
        for i in range(0, len(io), TILE):
            p = q = r = s = simd.zeros()
            for j in range(len(ib)):
                strip = simd.load(b, ib[j], d)
                p, q = simd.add_scaled(p, c[i, j], strip), simd.add_scaled(q, c[i + 1, j], strip)
                r, s = simd.add_scaled(r, c[i + 2, j], strip), simd.add_scaled(s, c[i + 3, j], strip)
            simd.store(out, io[i], d, p)
            simd.store(out, io[i + 1], d, q)
            simd.store(out, io[i + 2], d, r)
            simd.store(out, io[i + 3], d, s)


@compiled
def adagrad(w: np.ndarray, gradient: np.ndarray, cache: np.ndarray, eta: np.ndarray, rate: np.float32) -> None:
    """One Adagrad step. Leaves each weight's rate in `eta`, and clears the gradient."""
    for d in range(len(w)):
        g = gradient[d]
        total = cache[d] + g * g
        step = rate / np.sqrt(total + DELTA)
        w[d] -= step * g
        cache[d], eta[d], gradient[d] = total, step, ZERO


@compiled
def shrink(w: np.ndarray, eta: np.ndarray, pull: np.ndarray, lasso: np.float32) -> None:
    """Eq. 11 then Eq. 12, where `pull` is λμ over the norm of each weight's group."""
    for d in range(len(w)):
        value = w[d] * max(ONE - eta[d] * pull[d], ZERO)
        limit = eta[d] * lasso
        w[d] = value - min(max(value, -limit), limit)


@compiled
def _expose(errors: np.ndarray, weights: np.ndarray, negatives: int, rates: np.ndarray, slopes: np.ndarray) -> None:
    """The loss's slope by each row's error. The first rows are the negatives."""
    plain, exposed = rates[3], rates[4] * np.float32(SHARPNESS)
    slopes[:] = ZERO
    for own in range(negatives, len(errors)):
        for negative in range(negatives):
            odds = np.float32(np.exp(MARGIN)) * min(errors[own] / errors[negative], np.float32(1e6)) ** SHARPNESS
            pull = exposed * weights[own] * weights[negative] * odds / (ONE + odds)
            slopes[own] += pull
            slopes[negative] -= pull
    for i in range(len(errors)):
        slopes[i] = slopes[i] / errors[i] + (plain * weights[i] if i >= negatives else ZERO)


@compiled
def _train(
    rows: np.ndarray,
    targets: np.ndarray,
    batches: np.ndarray,
    batch_weights: np.ndarray,
    negatives: int,
    encoder: np.ndarray,
    hidden_bias: np.ndarray,
    decoder: np.ndarray,
    output_bias: np.ndarray,
    rates: np.ndarray,
    relu_output: bool,
) -> None:
    rate, group, lasso = rates[0], rates[1], rates[2]
    (padded, width), most = encoder.shape, batches.shape[1]
    units = padded - TILE
    count = np.empty(max(most, padded), np.int32)
    for i in range(len(count)):
        count[i] = i
    live = np.empty(padded, np.int32)
    hidden, back, error = zeros(most, padded), zeros(most, padded), zeros(most, width)
    gradient, eta = zeros(2 * padded, width).reshape((2, padded, width)), zeros(padded, width)
    cache = zeros(2 * padded, width).reshape((2, padded, width))
    slopes, row_errors = np.zeros(most, np.float32), np.zeros(most, np.float32)
    longest = max(padded, width)
    bias_gradient, bias_cache, pull = zeros(2, longest), zeros(2, longest), zeros(1, longest)[0]

    for step in range(len(batches)):
        size = most
        while size > 1 and batch_weights[step, size - 1] == 0:
            size -= 1
        size += -size % TILE
        batch, lines = batches[step, :size], count[:size]

        # Forward. The columns of `hidden` are packed down to the units that this batch activates.
        dots(rows, batch, encoder, count[:units], back)
        n_live = 0
        for unit in range(padded):
            top = ZERO
            for i in range(size):
                hidden[i, n_live] = max(back[i, unit] + hidden_bias[unit], ZERO)
                top += hidden[i, n_live]
            if top != 0 or (unit >= units and n_live % TILE):
                live[n_live] = unit
                n_live += 1
        active = live[:n_live]
        _mix(hidden, decoder, active, error, lines)

        # Backward.
        slopes[:size] = batch_weights[step, :size]
        if negatives:
            for i in range(size):
                total, line, target = np.float32(ERROR_FLOOR), error[i], targets[batch[i]]
                for d in range(width):
                    difference = line[d] + output_bias[d] - target[d]
                    total += difference * difference
                row_errors[i] = total
            _expose(row_errors[:size], batch_weights[step], negatives, rates, slopes)
        for i in range(size):
            scale, line, target = np.float32(2) * slopes[i], error[i], targets[batch[i]]
            for d in range(width):
                output = line[d] + output_bias[d]
                line[d] = ZERO if relu_output and output <= 0 else scale * (output - target[d])
                bias_gradient[1, d] += line[d]
        dots(error, lines, decoder, active, back)
        for i in range(size):
            for j in range(n_live):
                back[i, j] = back[i, j] if hidden[i, j] > 0 else ZERO
                bias_gradient[0, active[j]] += back[i, j]
        _mix(back.T, rows, batch, gradient[0], active)
        _mix(hidden.T, error, lines, gradient[1], active)

        # Update. The encoder's groups are its columns, and the decoder's are its rows.
        adagrad(hidden_bias, bias_gradient[0], bias_cache[0], pull, rate)
        adagrad(output_bias, bias_gradient[1], bias_cache[1], pull, rate)
        for unit in range(units):
            adagrad(encoder[unit], gradient[0, unit], cache[0, unit], eta[unit], rate)
        if group + lasso > 0:
            for d in range(width):
                pull[d] = TINY
            for unit in range(units):
                for d in range(width):
                    pull[d] += encoder[unit, d] * encoder[unit, d]
            for d in range(width):
                pull[d] = group / np.sqrt(pull[d])
            for unit in range(units):
                shrink(encoder[unit], eta[unit], pull, lasso)
        for unit in range(units):
            adagrad(decoder[unit], gradient[1, unit], cache[1, unit], eta[0], rate)
            if group + lasso > 0:
                total = TINY
                for d in range(width):
                    total += decoder[unit, d] * decoder[unit, d]
                share = group / np.sqrt(total)
                for d in range(width):
                    pull[d] = share
                shrink(decoder[unit], eta[0], pull, lasso)
