"""Phoneme-loop GMM-HMM: emission scores, Viterbi decoding, and the EM update of the ATF.

State `s` is state `s % 3` of phoneme `s // 3`. Float arrays are float32 and C-contiguous.
"""

import numpy as np
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fast_math import exp, log
from monoloc_kernels.jit import kernel
from monoloc_kernels.simd import (
    LANE_COUNT,
    broadcast,
    copy_aligned,
    load,
    load_broadcast,
    maximum,
    store,
)

StateArray = NDArray[np.int32]
# Means and precisions, shape (states, mixtures, MFCCs), and the weighted log density at each mean.
Gaussians = tuple[Float32Array, Float32Array, Float32Array]

STATES_PER_PHONE = 3

MFCC_COUNT = LANE_COUNT  # the paper's 16 MFCCs fill one SIMD vector
_TERM_COUNT = 2 * MFCC_COUNT + 1
_BATCH_FRAMES = 5  # one audio step


def pack_polynomials(polynomials: Float32Array) -> Float32Array:
    """Pack weighted Gaussians for `score_states`, one state per SIMD lane.

    `polynomials`, shape (states, mixtures, 2 * MFCC_COUNT + 1), holds each log density as the
    coefficients of [x², x, 1]. The result has shape (state groups, mixtures, terms, lanes).
    """
    padded = np.pad(polynomials, ((0, -len(polynomials) % LANE_COUNT), (0, 0), (0, 0)))
    return copy_aligned(padded.reshape(-1, LANE_COUNT, *padded.shape[1:]).transpose(0, 2, 3, 1))


@kernel
def score_states(mfcc: Float32Array, packed: Float32Array, states: int) -> Float32Array:
    """Return the emission log-likelihoods, shape (frames, states)."""
    groups, mixtures = packed.shape[:2]
    scores = np.empty((len(mfcc), states), np.float32)
    terms = np.empty((_TERM_COUNT, _BATCH_FRAMES), np.float32)
    log_densities = np.empty((_BATCH_FRAMES, mixtures * LANE_COUNT), np.float32)
    maxima = np.empty((_BATCH_FRAMES, groups * LANE_COUNT), np.float32)
    totals = np.empty_like(maxima)
    for first in range(0, len(mfcc), _BATCH_FRAMES):
        for n in range(_BATCH_FRAMES):
            terms[2 * MFCC_COUNT, n] = 1
            for d in range(MFCC_COUNT):
                x = mfcc[min(first + n, len(mfcc) - 1), d]
                terms[d, n], terms[MFCC_COUNT + d, n] = x * x, x
        for group in range(groups):
            _evaluate_polynomials(terms, packed[group], log_densities)
            _sum_exp_of_lanes(log_densities, maxima, totals, group * LANE_COUNT)
        for n in range(min(_BATCH_FRAMES, len(mfcc) - first)):
            for state in range(states):
                scores[first + n, state] = maxima[n, state] + log(totals[n, state])
    return scores


@kernel
def _evaluate_polynomials(terms: Float32Array, packed: Float32Array, values: Float32Array) -> None:
    """Evaluate five frames at once, so that each coefficient is loaded once."""
    row_size = values.shape[1]
    for k in range(len(packed)):
        a = b = c = d = e = broadcast(np.float32(0))
        for term in range(_TERM_COUNT):
            weight, offset = (
                load(packed, (k * _TERM_COUNT + term) * LANE_COUNT),
                term * _BATCH_FRAMES,
            )
            a = a + weight * load_broadcast(terms, offset)
            b = b + weight * load_broadcast(terms, offset + 1)
            c = c + weight * load_broadcast(terms, offset + 2)
            d = d + weight * load_broadcast(terms, offset + 3)
            e = e + weight * load_broadcast(terms, offset + 4)
        store(values, k * LANE_COUNT, a)
        store(values, k * LANE_COUNT + row_size, b)
        store(values, k * LANE_COUNT + 2 * row_size, c)
        store(values, k * LANE_COUNT + 3 * row_size, d)
        store(values, k * LANE_COUNT + 4 * row_size, e)


@kernel
def _sum_exp_of_lanes(
    values: Float32Array, maxima: Float32Array, totals: Float32Array, column: int
) -> None:
    """Store each lane's max and sum of exp(value - max) per row. Overwrites `values`."""
    frames, row_size = values.shape
    for n in range(frames):
        lane_max = load(values, n * row_size)
        for offset in range(n * row_size, (n + 1) * row_size, LANE_COUNT):
            lane_max = maximum(lane_max, load(values, offset))
        for offset in range(n * row_size, (n + 1) * row_size, LANE_COUNT):
            store(values, offset, load(values, offset) - lane_max)
        store(maxima, n * maxima.shape[1] + column, lane_max)
        for i in range(row_size):
            values[n, i] = exp(values[n, i])
        total = broadcast(np.float32(0))
        for offset in range(n * row_size, (n + 1) * row_size, LANE_COUNT):
            total = total + load(values, offset)
        store(totals, n * totals.shape[1] + column, total)


@kernel
def advance_viterbi(
    scores: Float32Array,
    log_self_loop: Float32Array,
    log_exit: Float32Array,
    log_entry: float,
    path_scores: Float32Array,
    backpointers: StateArray,
    frame_count: int,
) -> tuple[StateArray, float]:
    """Extend the best path into every state by the frames of `scores`, shape (frames, states).

    `path_scores` holds log probabilities relative to the best path, and `backpointers`, shape (lag,
    states), is a ring buffer; both are updated in place. `log_entry` is the log probability of any
    transition between phonemes. Returns, for each frame, the state `lag` frames earlier on the
    current best path (-1 before the start), and the change in the best path's log probability.
    """
    frames, states = scores.shape
    lag = len(backpointers)
    decided_states = np.empty(frames, np.int32)
    gain = 0.0
    for n in range(frames):
        frame_index = frame_count + n
        backpointer = backpointers[frame_index % lag]
        best_exit = STATES_PER_PHONE - 1
        for s in range(best_exit, states, STATES_PER_PHONE):
            if path_scores[s] + log_exit[s] > path_scores[best_exit] + log_exit[best_exit]:
                best_exit = s
        entry_score = log_entry + (
            path_scores[best_exit] + log_exit[best_exit] if frame_index else 0.0
        )
        best = states - 1
        for s in range(states - 1, -1, -1):  # descending, so `s - 1` is not yet updated
            first = s % STATES_PER_PHONE == 0
            transition_score = entry_score if first else path_scores[s - 1] + log_exit[s - 1]
            self_loop_score = path_scores[s] + log_self_loop[s]
            backpointer[s] = (
                s if self_loop_score >= transition_score else best_exit if first else s - 1
            )
            path_scores[s] = max(self_loop_score, transition_score) + scores[n, s]
            if path_scores[s] >= path_scores[best]:
                best = s
        best_score = path_scores[best]
        gain += best_score
        for s in range(states):
            path_scores[s] -= best_score
        decided_states[n] = -1
        if frame_index >= lag:
            for past in range(frame_index, frame_index - lag, -1):
                best = backpointers[past % lag, best]
            decided_states[n] = best
    return decided_states, gain


@kernel
def align_states(
    scores: Float32Array, chain: StateArray, log_self_loop: Float32Array, log_exit: Float32Array
) -> StateArray:
    """Return the forced alignment to the states of `chain`. Needs at least one frame per state."""
    frames, chain_length = len(scores), len(chain)
    path_scores = np.full(chain_length, -np.inf)
    path_scores[0] = scores[0, chain[0]]
    transitioned = np.zeros((frames, chain_length), np.bool_)
    for n in range(1, frames):
        for chain_index in range(chain_length - 1, -1, -1):
            transition_score = (
                path_scores[chain_index - 1] + log_exit[chain[chain_index - 1]]
                if chain_index
                else -np.inf
            )
            self_loop_score = path_scores[chain_index] + log_self_loop[chain[chain_index]]
            transitioned[n, chain_index] = transition_score > self_loop_score
            path_scores[chain_index] = (
                max(transition_score, self_loop_score) + scores[n, chain[chain_index]]
            )
    states = np.empty(frames, np.int32)
    chain_index = chain_length - 1
    for n in range(frames - 1, -1, -1):
        states[n] = chain[chain_index]
        chain_index -= transitioned[n, chain_index]
    return states


@kernel
def update_atf(
    mfcc: Float32Array, states: StateArray, atf: Float32Array, gaussians: Gaussians
) -> tuple[Float32Array, Float32Array, float]:
    """Run one EM iteration (Eq. 16) from `atf`, shape (frames, MFCCs), given `states`.

    Returns the numerator and denominator of each frame's new ATF, and the log-likelihood of `mfcc`
    under `atf`.
    """
    means, precisions, log_normalizers = gaussians
    frames, mixtures = len(mfcc), means.shape[1]
    numerator = np.empty((frames, MFCC_COUNT), np.float32)
    denominator = np.empty((frames, MFCC_COUNT), np.float32)
    responsibilities = np.empty(mixtures, np.float32)
    log_likelihood = 0.0
    for n in range(frames):
        s = states[n]
        best = np.float32(-np.inf)
        for k in range(mixtures):
            distance = np.float32(0)
            for d in range(MFCC_COUNT):
                error = mfcc[n, d] - atf[n, d] - means[s, k, d]
                distance += error * error * precisions[s, k, d]
            responsibilities[k] = log_normalizers[s, k] - distance / 2
            best = max(best, responsibilities[k])
        total = np.float32(0)
        for k in range(mixtures):
            responsibilities[k] = exp(responsibilities[k] - best)
            total += responsibilities[k]
        log_likelihood += best + np.log(total)
        observed = load(mfcc, n * MFCC_COUNT)
        numerator_sum = denominator_sum = broadcast(np.float32(0))
        for k in range(mixtures):
            offset = (s * mixtures + k) * MFCC_COUNT
            weight = broadcast(responsibilities[k] / total) * load(precisions, offset)
            numerator_sum, denominator_sum = (
                numerator_sum + weight * (observed - load(means, offset)),
                denominator_sum + weight,
            )
        store(numerator, n * MFCC_COUNT, numerator_sum)
        store(denominator, n * MFCC_COUNT, denominator_sum)
    return numerator, denominator, log_likelihood


@kernel
def estimate_atf(
    mfcc: Float32Array, states: StateArray, gaussians: Gaussians, iteration_count: int
) -> tuple[Float32Array, Float32Array]:
    """Return the numerator and denominator of `update_atf`, iterated from a zero ATF."""
    atf = np.zeros(mfcc.shape, np.float32)
    numerator = denominator = atf
    for _ in range(iteration_count):
        numerator, denominator, _ = update_atf(mfcc, states, atf, gaussians)
        for offset in range(0, atf.size, LANE_COUNT):
            store(atf, offset, load(numerator, offset) / load(denominator, offset))
    return numerator, denominator


@kernel
def sum_power_weighted(
    numerator: Float32Array, denominator: Float32Array, log_mel: Float32Array, exponent: float
) -> tuple[Float32Array, Float32Array]:
    """Sum `numerator` and `denominator` over frames, weighted by frame power ** `exponent`."""
    numerator_sum = np.zeros(numerator.shape[1], np.float32)
    denominator_sum = np.zeros(numerator.shape[1], np.float32)
    for n in range(len(numerator)):
        power = np.float32(0)
        for band in range(log_mel.shape[1]):
            power += exp(log_mel[n, band])
        weight = power**exponent
        for d in range(len(numerator_sum)):
            numerator_sum[d] += weight * numerator[n, d]
            denominator_sum[d] += weight * denominator[n, d]
    return numerator_sum, denominator_sum
