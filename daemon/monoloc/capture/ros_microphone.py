"""Audio from a ROS 2 topic with the messages of ros-drivers/audio_common."""

import math
import re
from contextlib import suppress
from typing import Any

import av

from monoloc.capture.device import DeviceError
from monoloc.capture.remote_microphone import RemoteMicrophone
from monoloc.capture.ros_subscription import DISCOVERY_TIMEOUT_S, join_domain, read_messages
from monoloc.capture.source import Clock
from monoloc.config.schema import MicrophoneConfig, RosConfig
from monoloc.records import MIN_GAP_S
from monoloc.ros import messages
from monoloc.ros.names import parse_topic_url
from monoloc.ros.stamps import StampConverter
from monoloc.ros.topics import TopicSubscriber

QUEUE_DEPTH = 100

_PCM_FORMAT = re.compile(r"[su]8|[su](16|24|32)[lb]e|f(32|64)[lb]e")  # in GStreamer and FFmpeg


class RosMicrophone(RemoteMicrophone):
    """Reads `AudioDataStamped` or `AudioData`, in the format that `audio_info` beside it states."""

    def __init__(
        self, config: MicrophoneConfig, ros_config: RosConfig, clock: Clock, wait_for_device: bool
    ) -> None:
        self._topic = parse_topic_url(config.device, "microphone.device")
        super().__init__(config, self._topic, clock, wait_for_device)
        self._ros_config = ros_config
        self._info: Any = None
        self._decoder: av.AudioCodecContext | None = None
        self._stamps = StampConverter(clock)

    def _run_capture(self) -> None:
        membership = join_domain(self._ros_config)
        info_topic = f"{self._topic.rpartition('/')[0]}/audio_info"
        infos = TopicSubscriber(membership, info_topic, [messages.AudioInfo], 1, latched=True)
        audio_types = messages.AudioDataStamped, messages.AudioData
        subscriber = TopicSubscriber(membership, self._topic, audio_types, QUEUE_DEPTH)
        info_deadline_s = self._clock() + DISCOVERY_TIMEOUT_S
        for batch in read_messages(subscriber, self._set_fault):
            if not self._is_active:
                return
            for info in infos.read():
                if info != self._info:
                    self._info, self._decoder = info, None
            try:
                if self._info is not None:
                    for message in batch:
                        self._enqueue_message(message)
                elif batch and self._clock() > info_deadline_s:
                    detail = f"the format of {self._topic} is unknown: {infos.describe_silence()}"
                    raise DeviceError("missing", detail)
            except DeviceError as fault:
                self._set_fault(fault)

    def _enqueue_message(self, message: Any) -> None:
        decoder = self._decoder = self._decoder or self._create_decoder()
        is_stamped = isinstance(message, messages.AudioDataStamped)
        frames = []
        if data := bytes(message.audio.data if is_stamped else message.data):
            with suppress(av.FFmpegError):
                frames = decoder.decode(av.Packet(data))
        remaining_s = sum(frame.samples / frame.sample_rate for frame in frames)
        if is_stamped and (stamp_s := message.header.stamp.to_seconds()):  # of the first sample
            end_s, max_jitter_s = self._stamps.to_stream_time(stamp_s + remaining_s), MIN_GAP_S
        else:
            end_s, max_jitter_s = self._clock(), math.inf
        for frame in frames:
            remaining_s -= frame.samples / frame.sample_rate
            self._enqueue_frame(frame, end_s - remaining_s, max_jitter_s)

    def _create_decoder(self) -> av.AudioCodecContext:
        info = self._info
        coding_format, sample_format = info.coding_format.lower(), info.sample_format.lower()
        is_pcm = coding_format in ("wave", "raw", "pcm") and _PCM_FORMAT.fullmatch(sample_format)
        if not (is_pcm or coding_format == "mp3") or not 1 <= info.channels <= 64:
            detail = (
                f"{self._topic} has coding_format {info.coding_format!r}, sample_format "
                f"{info.sample_format!r} and {info.channels} channels: expected mp3, or wave "
                "with a format such as S16LE, and 1 to 64 channels"
            )
            raise DeviceError("missing", detail)
        self._check_format(info.sample_rate, info.channels)
        decoder = av.CodecContext.create(f"pcm_{sample_format}" if is_pcm else "mp3", "r")
        assert isinstance(decoder, av.AudioCodecContext)
        decoder.sample_rate, decoder.layout = info.sample_rate, f"{info.channels} channels"
        return decoder
