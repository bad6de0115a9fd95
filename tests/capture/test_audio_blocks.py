import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from monoloc.capture.block_builder import AudioBuffer, BlockBuilder
from monoloc.capture.playback import AudioPlayback, VideoPlayback
from monoloc.media.preprocessing import AudioPreprocessor
from monoloc.records import AudioBlock, Frame, get_arrival_time_s


def generate_tone(rate_hz, seconds, hz=1000):
    return 0.2 * np.sin(2 * np.pi * hz * np.arange(round(rate_hz * seconds)) / rate_hz)


def build_blocks(builder, channels, rate_hz):
    buffers = np.array(channels, np.float32).T.reshape(-1, rate_hz // 25, len(channels))
    return [
        builder.build_block(AudioBuffer(samples, rate_hz, 0, index, (index + 1) / 25))
        for index, samples in enumerate(buffers)
    ]


def build_blocks_from_arrivals(arrivals_s):
    builder, silence = BlockBuilder(), np.zeros((640, 1), np.float32)
    return [
        builder.build_block(AudioBuffer(silence, 16_000, 0, n, time_s))
        for n, time_s in enumerate(arrivals_s)
    ]


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 22_050, 44_100, 96_000])
def test_dc_offset_and_nan_channel_are_removed_and_blocks_are_one_step(rate_hz):
    signal = generate_tone(rate_hz, 1) + 0.3
    invalid = np.full_like(signal, np.nan)
    blocks = build_blocks(BlockBuilder(), [invalid, signal], rate_hz)
    assert {len(block.samples) for block in blocks} == {640}
    spectrum = np.abs(np.fft.rfft(blocks[-1].samples)) / 320
    assert spectrum[40] == pytest.approx(0.2, rel=0.01)
    assert np.delete(spectrum, 40).max() < 0.001


def test_resampler_does_not_alias():
    blocks = build_blocks(BlockBuilder(), [generate_tone(48_000, 1, hz=11_000)], 48_000)
    assert np.abs(blocks[-1].samples).max() < 0.2e-3


@pytest.mark.parametrize(
    ("gain", "offset", "state"), [(1, 0, "ok"), (8, 0, "clipping"), (0, 0.1, "muted")]
)
def test_level_meter_reports_clipping_and_mute(gain, offset, state):
    builder = BlockBuilder()
    build_blocks(builder, [np.clip(gain * generate_tone(48_000, 1) + offset, -1, 1)], 48_000)
    assert builder.meter.get_state()[0] == state


@given(st.lists(arrays(np.float32, (2, 50), elements=st.floats(width=32)), min_size=1, max_size=4))
def test_preprocessor_output_is_finite(buffers):
    preprocessor = AudioPreprocessor(44_100, 2)
    assert all(np.isfinite(preprocessor.process_samples(samples)).all() for samples in buffers)


@pytest.mark.parametrize("drift", [-500e-6, 500e-6])
def test_timestamps_follow_clock_drift_despite_late_callbacks(drift):
    true_s = np.arange(1, 3000) / 25 * (1 + drift)
    delays_s = np.random.default_rng(0).exponential(0.01, len(true_s))
    delays_s[1000] = 0.5
    blocks = build_blocks_from_arrivals(np.maximum.accumulate(true_s + delays_s))
    assert [get_arrival_time_s(block) for block in blocks[25:]] == pytest.approx(
        true_s[25:], abs=0.005
    )
    assert not any(block.after_gap for block in blocks)


def test_unreported_sample_loss_is_marked_as_a_gap():
    arrivals_s = np.arange(150) / 25 + 0.5 * (np.arange(150) >= 50)
    blocks = build_blocks_from_arrivals(arrivals_s)
    assert sum(block.after_gap for block in blocks) == 1
    assert get_arrival_time_s(blocks[-1]) == pytest.approx(arrivals_s[-1])


@given(st.lists(st.floats(0, 3), min_size=2, max_size=60))
def test_timestamps_increase_for_any_arrival_times(intervals_s):
    assert (
        np.diff([block.start_s for block in build_blocks_from_arrivals(np.cumsum(intervals_s))]) > 0
    ).all()


def test_playback_delays_early_items_and_drops_late_items():
    now_s = 0.0
    blocks = (AudioBlock(np.zeros(1600, np.float32), n / 10) for n in range(30))
    audio = AudioPlayback(blocks, lambda: now_s)
    frames = VideoPlayback((Frame(np.zeros((2, 2)), n / 4) for n in range(1, 4)), lambda: now_s)
    assert audio.read(0) is None
    assert frames.read(0) is None
    now_s = 0.76 + VideoPlayback.latency_s
    assert audio.read(0).start_s == 0
    assert frames.read(0).time_s == 0.75
    assert frames.get_health().dropped == 2
    now_s = 2.55
    late = audio.read(0)
    assert (late.start_s, late.after_gap) == (1.5, True)
    assert frames.read(0) is None
    assert frames.ended
