from types import SimpleNamespace

import numpy as np
import pytest

from monoloc.audio.atf import pool_frames
from monoloc.audio.features import compute_log_mel
from monoloc.audio.phone_hmm import load_default_phone_model
from monoloc.audio.stage import compute_speech_stats
from monoloc.errors import InputError
from monoloc.lab.data.alignments import PhoneSegment
from monoloc.lab.evaluation import decoder_speed
from monoloc.lab.evaluation.decoder_speed import time_decoders
from monoloc.lab.evaluation.paper import displacement
from monoloc.lab.evaluation.paper.positions import (
    compute_accuracy_percent,
    load_arc_rirs,
    separate_word,
)
from monoloc.lab.evaluation.paper.published import ONE_BEST
from monoloc.lab.evaluation.paper.report import FILE_NAMES, PAPER, run_experiments, write_report
from monoloc.lab.evaluation.paper.talkers import SHIPPED, Talker, Word, extract_words
from monoloc.lab.evaluation.speech import VadEvaluation, score_turns
from monoloc.lab.simulation.audio_mixing import add_noise, apply_rir, compute_level_db
from monoloc.output import prepare_outputs
from support.corpus import load_sentences, write_corpus


def test_apply_rir_keeps_reflections_and_removes_propagation_delay():
    rir = np.array([0, 0, 0, 1, 0, 0.5], np.float32)
    convolved = apply_rir(np.array([1, 0, 0, 0], np.float32), rir)
    np.testing.assert_allclose(convolved, [1, 0, 0.5, 0], atol=1e-6)


def test_add_noise_reaches_requested_snr_with_short_noise():
    rng, speech = np.random.default_rng(0), load_sentences()[0]
    noisy = add_noise(speech, rng.normal(size=999).astype(np.float32), 10, rng)
    assert compute_level_db(speech) - compute_level_db(noisy - speech) == pytest.approx(
        10, abs=0.01
    )


def test_vad_misses_onsets_and_releases_are_counted_in_steps():
    speaking, labels = np.array([[0, 0, 1, 1, 1, 1, 0], [0, 1, 1, 1, 1, 0, 0]], bool)
    assert [result.value for result in score_turns("", [(speaking, labels)])] == [0.25, 80, 80]


def test_vad_evaluation_measures_false_alarms_misses_and_delays(tmp_path):
    values = {m.name: m.value for m in VadEvaluation(write_corpus(tmp_path)).measure_errors()}
    assert values["false alarms: all noises"] < 0.05
    assert values["far speech in noise at 10 dB: missed"] < 0.2
    assert 40 <= values["far speech in noise at 10 dB: median onset"] <= 240


def test_decoder_times_are_minimum_cpu_ms_per_second_of_speech(monkeypatch):
    # Each of two runs reads the clock at its start, between the decoders and at its end.
    clock_s = iter([0, 0.002, 0.012, 1, 1.001, 1.021])
    fake_time = SimpleNamespace(process_time=lambda: next(clock_s))
    monkeypatch.setattr(decoder_speed, "time", fake_time)
    assert time_decoders(load_sentences()[0][:3200], repeats=2) == pytest.approx((5, 50))


def test_words_are_whole_phonemes_without_pauses():
    phones = ["K", "SIL", "AA", "B", "D", "EH"]
    segments = [PhoneSegment(phone, 4000 * n, 4000 * (n + 1)) for n, phone in enumerate(phones)]
    (word,) = extract_words(load_sentences()[0], segments)
    assert (word.phones, len(word.samples)) == (("AA", "B", "D"), 12_000)


def test_one_best_method_equals_streaming_atf_estimator():
    word, model = Word(load_sentences()[0][:12_800], ("AA",)), load_default_phone_model()
    log_mel = compute_log_mel(word.samples)
    numerator, denominator = separate_word(Talker([], model, model), word, log_mel)[ONE_BEST]
    pooled = pool_frames(numerator[:-5], denominator[:-5], log_mel[:-5])
    streamed = compute_speech_stats(word.samples, bypass_vad=True).atf
    np.testing.assert_allclose(pooled.mean, streamed.mean, atol=1e-4)


def test_accuracy_is_measured_on_held_out_words():
    noise = np.random.default_rng(0).normal(size=(3, 100, 16)).astype(np.float32)
    assert compute_accuracy_percent(noise, 50) == pytest.approx(33, abs=8)
    assert compute_accuracy_percent(noise + 3 * np.arange(3)[:, None, None], 10) > 99


@pytest.mark.parametrize("delay", [-9, 0, 4])
def test_gcc_phat_estimates_delay(delay):
    assert (
        displacement.estimate_delay_samples(
            load_sentences()[0], np.roll(load_sentences()[0], delay)
        )
        == delay
    )


def test_room_without_required_azimuths_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no RIR at 10° in room 'E2A'"):
        load_arc_rirs(write_corpus(tmp_path), "E2A", "ch23")


def test_paper_experiments_exceed_chance_and_are_written_as_report(tmp_path, monkeypatch):
    monkeypatch.setattr(displacement, "TEST_WORD_COUNT", 1)
    results = run_experiments(write_corpus(tmp_path, dev_seconds=43), "lab", "one")
    assert np.mean(PAPER.by_positions[ONE_BEST]) == pytest.approx(61.7, abs=0.05)
    assert np.mean(results.tables[SHIPPED].by_positions[ONE_BEST]) > 35  # chance is 20
    accuracies = results.displacements
    assert accuracies["fingerprint and camera"][0, 0] == accuracies[displacement.CSP][0, 0] == 100
    assert accuracies[displacement.WITH_CAMERA][0, 30] > accuracies[displacement.AUDIO_ONLY][0, 30]

    paths = [tmp_path / "report" / name for name in FILE_NAMES]
    report = write_report(results, prepare_outputs(paths, force=False))
    assert paths[0].read_text(encoding="utf-8") == report
    assert all(f"({path.name})" in report and path.exists() for path in paths[1:])
