"""The staged meetings and their metrics. Every meeting starts with an empty room memory."""

from dataclasses import replace

from monoloc.lab.evaluation.meetings.results import HIGH_CONFIDENCE, compute_mean
from monoloc.lab.evaluation.meetings.sampler import MeetingSampler
from monoloc.lab.evaluation.meetings.scoring import Case, ScoredEvent, compute_median_delay_s
from monoloc.lab.evaluation.meetings.script import Meeting
from monoloc.records import Float32Array

LEARNED_AFTER_S = 30.0
PAN_START_S = 40.0


def create_cases(sampler: MeetingSampler, meeting_count: int) -> list[Case]:
    """Return cases of `meeting_count` meetings each; variants of another case have fewer."""
    samples = [sampler.sample_meeting(seed) for seed in range(meeting_count)]
    meetings = [meeting for meeting, _ in samples]
    subset = meetings[::2]

    def add_dark_turns(meeting: Meeting, duration_s: float) -> Meeting:
        dark_meeting = replace(meeting, dark_from_s=meeting.end_s - 0.6)
        return dark_meeting.add_turns(duration_s, sampler.speech)

    def add_loudspeaker_turns(meeting: Meeting, rir: Float32Array) -> Meeting:
        if meeting.seed % 2:
            meeting = replace(meeting, participants=meeting.participants[:1])
        for _ in range(4):
            meeting = meeting.add_loudspeaker_turn(sampler.speech, rir)
            meeting = meeting.add_turns(1) if len(meeting.participants) > 1 else meeting
        return meeting

    return [
        Case(
            [add_dark_turns(meeting.add_turns(60), 24) for meeting in meetings],
            {
                "correct talker of three, listeners still": _compute_lit_accuracy,
                "correct angle in the dark after a minute, new voices": _compute_dark_accuracy,
            },
            {
                "onset to correct event, median of first turns": _compute_first_turn_delay_s,
                "onset to correct event, median after 30 s": _compute_learned_delay_s,
            },
        ),
        Case(
            [replace(meeting, listeners="mouthing").add_turns(45) for meeting in meetings],
            {"correct talker, listeners mouthing other words": _compute_lit_accuracy},
        ),
        Case(
            [add_loudspeaker_turns(*sample) for sample in samples],
            {"loudspeaker attributed to one of 1 or 3 still faces": _compute_false_attribution},
        ),
        Case(
            [
                add_dark_turns(replace(meeting, pan_start_s=PAN_START_S).add_turns(45), 16)
                for meeting in subset
            ],
            {"wrong and over 0.9 after a 20° pan, then darkness": _compute_confident_error_rate},
        ),
        Case(
            [replace(meeting, camera_lag_s=0.3).add_turns(40) for meeting in subset],
            {"correct talker, video 300 ms late": _compute_lit_accuracy},
        ),
        Case(
            [replace(meeting, fps=10).add_turns(40) for meeting in subset],
            {"correct talker at 10 fps": _compute_lit_accuracy},
        ),
        Case(
            [sampler.sample_distant_meeting(0).add_turns(40)],
            {"correct talker at 2 to 5.6 m in 1080p": _compute_lit_accuracy},
        ),
    ]


def _compute_lit_accuracy(events: list[ScoredEvent]) -> float | None:
    return compute_mean(event.is_correct for event in events if not event.is_dark)


def _compute_dark_accuracy(events: list[ScoredEvent]) -> float | None:
    return compute_mean(event.is_correct for event in events if event.is_dark)


def _compute_first_turn_delay_s(events: list[ScoredEvent]) -> float | None:
    return compute_median_delay_s([event for event in events if event.turn.is_first])


def _compute_learned_delay_s(events: list[ScoredEvent]) -> float | None:
    return compute_median_delay_s(
        [event for event in events if event.turn.start_s > LEARNED_AFTER_S and not event.is_dark]
    )


def _compute_false_attribution(events: list[ScoredEvent]) -> float | None:
    return compute_mean(
        event.talker.track is not None for event in events if event.turn.participant_index is None
    )


def _compute_confident_error_rate(events: list[ScoredEvent]) -> float | None:
    return compute_mean(
        not event.is_correct and (event.talker.confidence or 0) > HIGH_CONFIDENCE
        for event in events
        if event.time_s > PAN_START_S
    )
