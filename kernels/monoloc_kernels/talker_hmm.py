"""The talker HMM, whose states form a matrix: speakers are rows, and candidates are columns."""

import math

import numpy as np

from monoloc_kernels.arrays import Float64Array
from monoloc_kernels.jit import kernel


@kernel
def compute_likelihoods(
    cue_llrs: Float64Array, known_speaker_weights: Float64Array, speaker_llrs: Float64Array
) -> Float64Array:
    """Return the emission of each state. Row 0, the unknown speaker, takes `cue_llrs` unweighted.

    `cue_llrs` has shape (cues, candidates), and `known_speaker_weights` one value per cue.
    """
    likelihoods = np.empty((len(speaker_llrs), cue_llrs.shape[1]))
    for column in range(cue_llrs.shape[1]):
        unknown_llr = known_llr = 0.0
        for cue in range(len(cue_llrs)):
            unknown_llr += cue_llrs[cue, column]
            known_llr += known_speaker_weights[cue] * cue_llrs[cue, column]
        for row in range(len(speaker_llrs)):
            llr = known_llr if row else unknown_llr
            likelihoods[row, column] = math.exp(speaker_llrs[row] + llr)
    return likelihoods


@kernel
def advance_filter(
    ratios: Float64Array, priors: Float64Array, likelihoods: Float64Array, change_probability: float
) -> Float64Array:
    """Update `ratios`, each state's posterior over its prior, and return the posterior."""
    posterior, previous_mass, mass = np.empty(priors.shape), 0.0, 0.0
    for state in np.ndindex(priors.shape):
        previous_mass += float(priors[state] * ratios[state])
    for state in np.ndindex(priors.shape):
        predicted = (1 - change_probability) * ratios[state] / previous_mass + change_probability
        ratios[state] = predicted * likelihoods[state]
        mass += float(priors[state] * ratios[state])
    for state in np.ndindex(priors.shape):
        ratios[state] /= mass
        posterior[state] = priors[state] * ratios[state]
    return posterior


@kernel
def compute_marginals(posterior: Float64Array, cue_llrs: Float64Array) -> Float64Array:
    """Apply `cue_llrs` to `posterior`, and return the marginals of candidates, then speakers."""
    row_count, column_count = posterior.shape
    marginals, mass = np.zeros(column_count + row_count), 0.0
    for column in range(column_count):
        llr = 0.0
        for cue in range(len(cue_llrs)):
            llr += cue_llrs[cue, column]
        for row in range(row_count):
            weight = posterior[row, column] * math.exp(llr)
            marginals[column] += weight
            marginals[column_count + row] += weight
            mass += weight
    for i in range(len(marginals)):
        marginals[i] /= mass
    return marginals
