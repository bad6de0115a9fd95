"""The interface between the live runner and a source of audio or frames."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from monoloc.events import CameraHealth, MicrophoneHealth
from monoloc.records import AudioBlock, Frame

Clock = Callable[[], float]  # monotonic seconds since the stream began

Item_co = TypeVar("Item_co", covariant=True)
Health_co = TypeVar("Health_co", covariant=True)


class Source(Protocol[Item_co, Health_co]):
    """A device, or the playback of a recording. It recovers from faults by itself.

    One thread reads; any thread may call the rest, and none of those calls blocks for long.
    """

    @property
    def ended(self) -> bool:
        """The source is closed, or has reached the end of its input."""

    def start(self) -> None:
        """Begin to capture. Raises `InputError` if the device is absent and not waited for."""

    def read(self, timeout_s: float) -> Item_co | None:
        """Return the next audio block or the newest frame; None after `timeout_s`."""

    def get_health(self) -> Health_co: ...

    def pause(self) -> None:
        """Release the device until `resume`."""

    def resume(self) -> None: ...

    def close(self) -> None: ...


class FrameSource(Source[Frame, CameraHealth], Protocol):
    skip_until_s: float  # earlier frames are discarded undecoded, and do not count as dropped


AudioSource = Source[AudioBlock, MicrophoneHealth]
