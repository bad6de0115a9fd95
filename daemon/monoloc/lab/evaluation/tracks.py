"""Measures the accuracy, stability, latency and CPU time of tracking, on staged video."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monoloc.config.schema import DistanceConfig
from monoloc.lab.evaluation.measurement import Measurement, Unit
from monoloc.lab.simulation import video_scenarios
from monoloc.lab.simulation.staged_video import FaceClip, FacePosition, VideoRenderer
from monoloc.lab.simulation.video_scenarios import (
    TABLE_POSITIONS,
    FrameResult,
    Scenario,
    SceneState,
)
from monoloc.records import Image
from monoloc.vision.detection.fourier_hog import FourierHogDetector

_WARM_UP_S = 1.0
_WALK_DEG_PER_S = 35.0  # 1.2 m/s at 2 m


@dataclass(frozen=True)
class TrackEvaluation:
    """Each scenario runs once per clip, with that clip at the first position."""

    clips: Sequence[FaceClip]
    backdrops: Sequence[Image]
    detector: FourierHogDetector

    @property
    def parts(self) -> dict[str, Callable[[], Iterator[Measurement]]]:
        """The measurements by their `--only` value."""
        return {
            "placement": self.measure_positions,
            "steadiness": self.measure_stability,
            "newcomers": self.measure_new_tracks,
            "identity": self.measure_id_stability,
            "moves": self.measure_motion_detection,
            "cost": self.measure_cpu_time,
        }

    def measure_positions(self) -> Iterator[Measurement]:
        edges_m = DistanceConfig().edges_m
        for distance_m in 0.9, 1.8, 3.0:
            errors_deg, ratios, has_correct_class = [], [], []
            for angle_deg in -25, 3, 14:
                scenario = _create_static_scenario(FacePosition(angle_deg, distance_m))
                for result in _skip_warm_up(*self._run_scenario(scenario, 2)):
                    if (track := result.find_track(0)) and track.distance:
                        errors_deg.append(abs(track.angle_deg - result.angles_deg[0]))
                        ratios.append(track.distance.metres / distance_m)
                        class_index = bisect(edges_m, track.distance.metres)
                        has_correct_class.append(class_index == bisect(edges_m, distance_m))
                    else:
                        has_correct_class.append(False)
            case = f"{distance_m} m"
            yield from _compute_percentiles(f"{case}: angle error", errors_deg, "deg", 50, 95)
            yield from _compute_percentiles(f"{case}: distance ratio", ratios, "ratio", 5, 50, 95)
            yield Measurement.from_outcomes(f"{case}: correct distance class", has_correct_class)

    def measure_stability(self) -> Iterator[Measurement]:
        jitters_deg = []
        for results in self._run_scenario(lambda _: SceneState(TABLE_POSITIONS, frozen=True), 4):
            for face_index in range(len(TABLE_POSITIONS)):
                tracks = (result.find_track(face_index) for result in _skip_warm_up(results))
                if angles_deg := [track.angle_deg for track in tracks if track]:
                    jitters_deg.append(float(np.std(angles_deg)))
        yield from _compute_percentiles("jitter of a frozen face", jitters_deg, "deg", 50, 100)

        lags_ms = []
        for results in self._run_scenario(
            lambda time_s: SceneState([FacePosition(_WALK_DEG_PER_S * time_s - 28, 2)]), 1.6
        ):
            errors_deg = [
                result.angles_deg[0] - track.angle_deg
                for result in results
                if (track := result.find_track(0))
            ]
            if errors_deg:
                lags_ms.append(1000 * float(np.mean(errors_deg)) / _WALK_DEG_PER_S)
        yield from _compute_percentiles("lag behind a walking face", lags_ms, "ms", 50, 100)

    def measure_new_tracks(self) -> Iterator[Measurement]:
        for fps in 25, 10:
            delays_ms = []
            for entry_s in 1.0, 1.1, 1.2:
                scenario = _create_entry_scenario(entry_s, np.inf)
                for results in self._run_scenario(scenario, entry_s + 1, fps):
                    times_s = [
                        result.observation.time_s for result in results if result.find_track(2)
                    ]
                    delays_ms.append(1000 * (min(times_s, default=entry_s + 1) - entry_s))
            yield from _compute_percentiles(f"new track at {fps} fps", delays_ms, "ms", 50, 95, 100)
        scenarios = [_create_entry_scenario((i - 0.5) / 25, (i + 0.5) / 25) for i in range(25, 32)]
        yield Measurement.from_outcomes(
            "a face in a single frame became a track",
            (
                any(len(result.observation.tracks) > 2 for result in results)
                for scenario in scenarios
                for results in self._run_scenario(scenario, 1.5)
            ),
        )

    def measure_id_stability(self) -> Iterator[Measurement]:
        for name, scenario in video_scenarios.TRACKING_SCENARIOS.items():
            for fps in 25, 10:
                runs = self._run_scenario(scenario, video_scenarios.SCENARIO_S, fps)
                outcomes = map(video_scenarios.has_stable_ids, runs)
                yield Measurement.from_outcomes(f"ids kept at {fps} fps: {name}", outcomes)

    def measure_motion_detection(self) -> Iterator[Measurement]:
        for name, scenario in video_scenarios.MOTION_SCENARIOS.items():
            runs = self._run_scenario(scenario, video_scenarios.MOTION_SCENARIO_S)
            outcomes = map(video_scenarios.is_motion_detected, runs)
            yield Measurement.from_outcomes(f"device motion detected: {name}", outcomes)

    def measure_cpu_time(self) -> Iterator[Measurement]:
        for width, height in (640, 480), (1280, 720), (1920, 1080):
            for positions in TABLE_POSITIONS, ():
                scenario = _create_static_scenario(*positions)
                results = _skip_warm_up(*self._run_scenario(scenario, 5.5, size=(width, height)))
                name = f"CPU time per frame at {width}x{height}, {len(positions)} faces"
                yield Measurement(
                    name, 1000 * float(np.mean([result.cpu_s for result in results])), "ms"
                )

    def _run_scenario(
        self,
        scenario: Scenario,
        duration_s: float,
        fps: float = 25,
        size: tuple[int, int] = (640, 480),
    ) -> Iterator[list[FrameResult]]:
        for clip_index in range(len(self.clips)):
            clips = [
                self.clips[(clip_index + i) % len(self.clips)] for i in range(len(TABLE_POSITIONS))
            ]
            renderer = VideoRenderer(
                size, backdrop=self.backdrops[clip_index % len(self.backdrops)]
            )
            yield list(
                video_scenarios.run_scenario(
                    scenario, duration_s, clips, renderer, self.detector, fps
                )
            )


def _create_static_scenario(*positions: FacePosition) -> Scenario:
    return lambda _: SceneState(positions)


def _create_entry_scenario(start_s: float, end_s: float) -> Scenario:
    """The last of `TABLE_POSITIONS` is occupied only from `start_s` to `end_s`."""
    return lambda time_s: SceneState(
        TABLE_POSITIONS if start_s <= time_s < end_s else TABLE_POSITIONS[:2]
    )


def _skip_warm_up(*runs: list[FrameResult]) -> list[FrameResult]:
    return [result for run in runs for result in run if result.observation.time_s >= _WARM_UP_S]


def _compute_percentiles(
    name: str, values: list[float], unit: Unit, *percentiles: int
) -> Iterator[Measurement]:
    for percentile in percentiles:
        label = {50: "median", 100: "maximum"}.get(percentile, f"{percentile}th percentile")
        value = float(np.percentile(values, percentile)) if values else None
        yield Measurement(f"{name}, {label}", value, unit)
