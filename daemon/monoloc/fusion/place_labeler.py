"""Online place learning: stores a speaker's speech at the position of its associated track."""

from monoloc.fusion.candidates import CandidateSet
from monoloc.fusion.cues.mouth_activity import MouthActivityCue
from monoloc.fusion.speakers import Speaker, SpeechExample
from monoloc.records import Float64Array, SpeechStats
from monoloc.room.memory import RoomMemory

MIN_LABEL_POSTERIOR = 0.9
RETRACT_POSTERIOR = 0.2
MAX_DRIFT_DEG = 4.0
MIN_EXAMPLE_ACTIVITY_LLR = -0.7
IGNORED_PLACE_LLR = 2.0  # pooled; a speaker above it at an ignored place is never learned


def label_example(
    room: RoomMemory,
    example: SpeechExample,
    speaker: Speaker,
    candidates: CandidateSet,
    visual_posteriors: Float64Array,
    place_llrs: dict[int, float],
) -> None:
    """Buffer `example` until the visual cues alone associate `speaker` with a track.

    If an association reverses, the examples that it stored are retracted.
    """
    posteriors = {
        candidate.track.id: posterior
        for candidate, posterior in zip(candidates.items, visual_posteriors, strict=True)
        if candidate.track and candidate.track.id not in candidates.hidden_mouth_ids
    }
    if speaker.track_id in posteriors and posteriors[speaker.track_id] < RETRACT_POSTERIOR:
        room.remove_examples(speaker.stored_examples)
        speaker.track_id, speaker.stored_examples, speaker.place_ids = None, [], frozenset()
    if any(p.ignored and place_llrs.get(p.id, 0) > IGNORED_PLACE_LLR for p in candidates.places):
        return
    speaker.pending_examples.append(example)
    best = candidates.items[int(visual_posteriors.argmax())]
    if best.track and not best.ignored and visual_posteriors.max() > MIN_LABEL_POSTERIOR:
        kept = speaker.stored_examples if speaker.track_id == best.track.id else []
        learned = [_learn_example(room, e, best.track.id) for e in speaker.pending_examples]
        place_ids = {e: place.id for place in room.places for e in place.learned_examples}
        speaker.stored_examples = [e for e in (*kept, *learned) if e and e in place_ids]
        speaker.place_ids = frozenset(place_ids[e] for e in speaker.stored_examples)
        speaker.track_id = best.track.id
        speaker.pending_examples.clear()


def _learn_example(room: RoomMemory, example: SpeechExample, track_id: int) -> SpeechStats | None:
    first, last = (
        next((track for track in tracks if track.id == track_id), None)
        for tracks in (example.first_tracks, example.last_tracks)
    )
    if not (first and last) or abs(first.angle_deg - last.angle_deg) > MAX_DRIFT_DEG:
        return None
    # A cluster can hold some speech of others, during which this mouth was still.
    seconds, activity = example.statistics.get(MouthActivityCue.name, {}).get(track_id, (0, 0))
    if activity < MIN_EXAMPLE_ACTIVITY_LLR * seconds:
        return None
    return room.learn_example(
        example.speech_stats,
        last.angle_deg,
        last.angle_sigma_deg,
        last.elevation_deg,
        last.distance,
    )
