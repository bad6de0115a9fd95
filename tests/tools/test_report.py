import csv
import io
import itertools
import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import wavfile
from typer.testing import CliRunner

from monoloc.audio.stage import process_clip
from monoloc.cli.report import app
from monoloc.cli.train import merge as merge_command
from monoloc.errors import InputError
from monoloc.events import SpeakingTurn, Talker
from monoloc.lab.data.speaker_labels import read_rttm
from monoloc.lab.simulation.audio_mixing import apply_rir, scale_to_level
from monoloc.lab.simulation.rir import Pose, SimulatedRoom
from monoloc.lab.training.merge import read_excerpts
from monoloc.paths import find_default_config_file
from monoloc.pipeline.envelope import EnvelopeBuilder
from monoloc.tools.report.diarizer import diarize_audio
from monoloc.tools.report.merging import load_merge_weights
from monoloc.tools.report.model import ReportTurn, group_by_speaker
from monoloc.tools.report.recording import locate_turns
from monoloc_kernels.forward_backward import compute_posteriors
from support import mock_daemon
from support.corpus import load_sentences

TURN_S = 6
SPEAKER_ORDER = 0, 1, 0, 1, 1, 0


@cache
def render_conversation():
    """Two voices at two positions, in turns of `TURN_S` that end with a pause of 1.5 s."""
    room, microphone = SimulatedRoom((6, 4, 2.7), 0.35), Pose((3, 2, 0.8))
    rirs = [room.compute_rir(Pose(xyz), microphone) for xyz in ((2, 1, 1.2), (4.5, 3, 1.3))]
    speech = np.concatenate(load_sentences())
    voices = speech, soxr.resample(speech, 1.25, 1)
    turns = []
    for index, speaker in enumerate(SPEAKER_ORDER):
        dry = np.roll(voices[speaker], -72_000 * index)[:72_000]
        turns.append(scale_to_level(apply_rir(np.pad(dry, (0, 24_000)), rirs[speaker]), -28))
    samples = np.concatenate(turns)
    return samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)).astype(np.float32)


def run_report(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def write_events(path, timed_payloads, device="room"):
    builder = EnvelopeBuilder(device, False, lambda time_s: 1_800_000_000 + time_s)
    with path.open("a") as file:
        for timed_payload in timed_payloads:
            print(builder.build_event(*timed_payload).model_dump_json(), file=file)
    return path


def generate_locations(start_s, duration_s, **fields):
    times_s = start_s + 0.04 * np.arange(1, 25 * duration_s + 1)
    return [(float(time_s), Talker(speaking=True, **fields)) for time_s in times_s]


def build_turn(start_s, duration_s, phase="end", **fields):
    turn = SpeakingTurn(phase=phase, start_time=start_s, duration_s=duration_s, **fields)
    return start_s + duration_s, turn


def list_speakers(path, *options):
    speakers = json.loads(run_report(path, "--format", "json", *options))["speakers"]
    return [(each["speaker"], each["talk_time_s"], each["place"]) for each in speakers]


def test_audio_file_gives_rttm_of_two_speakers_and_timeline(tmp_path):
    wavfile.write(path := tmp_path / "two people.wav", 16_000, render_conversation())
    rttm = run_report(path, "--format", "rttm", "--timeline", tmp_path / "turns.svg")
    (tmp_path / "out.rttm").write_text(rttm)
    intervals = read_rttm(tmp_path / "out.rttm")
    assert rttm.startswith("SPEAKER two_people 1 ")
    assert [each.speaker for each in intervals] == [f"speaker_{i + 1}" for i in SPEAKER_ORDER]
    np.testing.assert_allclose([each.start_s for each in intervals], range(0, 36, TURN_S), atol=0.4)
    np.testing.assert_allclose([each.duration_s for each in intervals], 4.5, atol=0.6)
    assert "speaker_2" in (tmp_path / "turns.svg").read_text()


def test_speaker_identities_are_carried_across_blocks():
    steps = (replace(step, time_s=step.time_s + 60) for step in process_clip(render_conversation()))
    speakers = group_by_speaker(diarize_audio(steps, block_segments=115))
    indices = [[round((turn.start_s - 60) / TURN_S) for turn in each.turns] for each in speakers]
    assert indices == [[0, 2, 5], [1, 3, 4]]


@pytest.mark.parametrize(("speech_samples", "speaker_count"), [(0, 0), (16_000, 1)])
def test_silent_or_very_short_recording_is_reported(tmp_path, speech_samples, speaker_count):
    samples = np.pad(load_sentences()[0][:speech_samples], 8000)
    wavfile.write(tmp_path / "short.wav", 16_000, samples)
    assert len(list_speakers(tmp_path / "short.wav")) == speaker_count


def test_turn_events_are_merged_by_track_and_ignored_source_has_own_row(tmp_path):
    payloads = [
        build_turn(0, 2, track=7),  # before the daemon had a speaker id
        *generate_locations(3, 4, speaker=1, track=7, angle_deg=20, distance_m=1.5),
        build_turn(3, 4, speaker=1, track=7, place="desk"),
        build_turn(8, 3, speaker=2, place="tv", ignored=True),
        build_turn(12, 1, speaker=3, track=7),
        build_turn(14, 2, speaker=1, track=9),  # after leaving and returning
        build_turn(17, 1),
        build_turn(19, 0.5, "start", speaker=4),  # the file ends before this turn does
    ]
    path = write_events(tmp_path / "events.log", payloads)
    assert list_speakers(path) == [
        ("speaker_1", 9, "desk"),
        ("ignored_1", 3, "tv"),
        ("unknown", 1, None),
        ("speaker_2", 0.5, None),
    ]
    first_row = run_report(path).splitlines()[1].split()
    assert first_row == ["speaker_1", "0:00:09", "67%", "4", "+20.0°", "1.50", "m", "desk"]


def test_turns_are_inferred_from_locations_and_csv_escapes_formulas(tmp_path):
    payloads = [
        *generate_locations(1, 2, track=1, angle_deg=-10),
        *generate_locations(5, 2, track=1, place="=1+1", angle_deg=-10),
        *generate_locations(7.4, 1, place="=1+1", angle_deg=-10),
        *generate_locations(12, 2, track=2),
    ]
    path = write_events(tmp_path / "old.jsonl", payloads)
    assert list_speakers(path) == [("speaker_1", 5.4, "=1+1"), ("speaker_2", 2, None)]
    row = list(csv.DictReader(io.StringIO(run_report(path, "--format", "csv"))))[1]
    assert (row["place"], row["angle_deg"], row["distance_m"]) == ("'=1+1", "-10.0", "")
    assert row["start_time"] == "2027-01-15T08:00:05.000+00:00"


def test_saved_logs_in_any_order_and_with_overlap_give_each_turn_once(tmp_path):
    log = (100, "b"), (0, "a"), (10, "a"), (10, "a")
    turns = [mock_daemon.build_turn(time=1.8e9 + time_s, run=run) for time_s, run in log]
    path = tmp_path / "events.jsonl"
    path.write_text("".join(turn.model_dump_json() + "\n" for turn in turns))
    report = json.loads(run_report(path, "--format", "json"))
    assert [turn["start_s"] for turn in report["turns"]] == [0, 10, 100]
    assert report["duration_s"] == 102


def test_turn_whose_end_event_was_lost_lasts_until_its_last_location(tmp_path):
    payloads = [
        build_turn(0, 0.5, "start", speaker=1),
        *generate_locations(0.5, 2.5, speaker=1),
        build_turn(5, 0.5, "start", speaker=2),
        build_turn(5, 1, speaker=2),
    ]
    path = write_events(tmp_path / "events.jsonl", payloads)
    assert list_speakers(path) == [
        ("speaker_1", pytest.approx(3, abs=0.05), None),
        ("speaker_2", 1, None),
    ]


def test_inferred_turns_are_dropped_once_a_run_has_turn_events(tmp_path):
    payloads = [*generate_locations(0, 0.4, track=1), *generate_locations(9, 2, track=2)]
    path = write_events(tmp_path / "events.jsonl", [*payloads, build_turn(9, 2, track=2)])
    assert list_speakers(path) == [("speaker_1", 2, None)]


def test_saved_events_are_reported_although_the_config_is_invalid(tmp_path):
    find_default_config_file().write_text("[camera")
    path = write_events(tmp_path / "events.jsonl", [build_turn(0, 2, speaker=1)])
    assert list_speakers(path) == [("speaker_1", 2, None)]


def test_events_of_several_devices_need_device_option(tmp_path):
    path = write_events(tmp_path / "events.jsonl", [build_turn(0, 2, speaker=1)], "east")
    write_events(path, [build_turn(0, 3, speaker=1)], "west")
    assert list_speakers(path, "--device", "west") == [("speaker_1", 3, None)]
    for options in (), ("--device", "north"):
        with pytest.raises(InputError, match=r"--device must select one of \['east', 'west'\]"):
            run_report(path, *options)


def test_existing_timeline_is_not_overwritten_without_force(tmp_path):
    path = write_events(tmp_path / "events.jsonl", [build_turn(0, 2, speaker=1)])
    (image_path := tmp_path / "turns.png").write_text("previous")
    with pytest.raises(InputError, match="--force"):
        run_report(path, "--timeline", image_path)
    assert image_path.read_text() == "previous"


def test_trained_merge_model_merges_the_clusters_of_each_speaker(tmp_path):
    wavfile.write(tmp_path / "a.wav", 16_000, render_conversation())
    lines = (f"SPEAKER a 1 {TURN_S * i} 4.5 - - {name}\n" for i, name in enumerate(SPEAKER_ORDER))
    (tmp_path / "a.rttm").write_text("".join(lines))
    (tmp_path / "list.csv").write_text("path,split\na.wav,train\nunread.wav,test\n")
    options = f"--meetings={tmp_path}/list.csv", f"--out={tmp_path}/m.npz", "--iterations=1"
    CliRunner().invoke(merge_command.app, options, catch_exceptions=False)
    clusters, overlaps = next(read_excerpts(tmp_path / "a.wav"))
    assert len(clusters) > 2
    clusters.merge_speakers(load_merge_weights(tmp_path / "m.npz"))
    assert sorted((overlaps @ clusters.membership).argmax(axis=0)) == [0, 1]


def test_fusion_turns_supply_positions_and_ignored_sources():
    turns = [ReportTurn(10 * i, 10 * i + 5, identity) for i, identity in enumerate("aabba")]
    fusion_turns = [
        ReportTurn(0, 1, None, angle_deg=-30),
        ReportTurn(1, 5, None, angle_deg=15, distance_m=2),
        ReportTurn(20, 25, None, True, "tv"),
        ReportTurn(40, 43, None, True, "tv"),
    ]
    person, far_end = group_by_speaker(locate_turns(turns, fusion_turns))
    assert [turn.angle_deg for turn in person.turns] == [15, None]
    assert person.summary.distance_m == 2
    assert (far_end.name, [turn.start_s for turn in far_end.turns]) == ("ignored_1", [20, 30, 40])


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_forward_backward_equals_sum_over_all_paths(seed):
    rng = np.random.default_rng(seed)
    log_likelihoods, switches = rng.normal(0, 3, (4, 3)), rng.uniform(0.01, 1, 4)
    priors, expected = rng.dirichlet([2, 2, 2]), np.zeros((4, 3))
    for states in map(np.array, itertools.product(range(3), repeat=4)):
        transitions = switches * priors[states] + (1 - switches) * (states == np.roll(states, 1))
        log_likelihood = log_likelihoods[range(4), states].sum()
        expected[range(4), states] += (
            priors[states[0]] * transitions[1:].prod() * np.exp(log_likelihood)
        )
    actual = compute_posteriors(log_likelihoods, switches, priors)
    np.testing.assert_allclose(actual, expected / expected.sum(axis=1, keepdims=True))
