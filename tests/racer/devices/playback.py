"""Play a file from `racer wheel check --save` through the code that decodes a real wheel."""

from racer.devices.decoder import InputDecoder
from racer.devices.discovery import WheelDevice
from racer.devices.event_capture import EventCapture
from racer.devices.start_gate import StartGate
from racer.devices.wheel import describe_wheel
from racer.drivers.driver import Driver
from racer.game.game import Game, LapConfig

POLL_PERIOD_US = 250_000


class Playback:
    """A substitute for `Wheel`. After the last event, the controls keep their final positions."""

    def __init__(self, path):
        self.recording = recording = EventCapture.model_validate_json(path.read_bytes())
        self._wheel_device = WheelDevice(recording.setups[0].node, recording.profile, recording.calibrated)
        self._decoder = InputDecoder(self._wheel_device, recording.setups, recording.stated_range_deg)
        self._messages = [message for _, message in recording.messages]
        self._until_us = 0

    @property
    def device(self):
        return describe_wheel(self._wheel_device, self._decoder.setups, self._decoder.mapping)

    def poll(self):
        due_messages = [message for message in self._messages if message.time_us < self._until_us]
        del self._messages[: len(due_messages)]
        batch = self._decoder.decode(due_messages, self._until_us)
        self._until_us += POLL_PERIOD_US
        return batch

    def send_settings(self):
        pass

    def poll_all(self):
        self._until_us = self.recording.duration_us
        return self.poll()


def drive_lap_from_capture(path, track, seconds):
    """Drive a lap from the capture at `path`. It has no samples if the capture never starts one."""
    playback = Playback(path)
    game = Game(Driver("person", StartGate(playback)))

    def stop_on_timeout(scene, _):
        if playback._until_us > playback.recording.duration_us + (seconds + 10) * 1e6:
            game.stop()
        return scene

    game.overlays.append(stop_on_timeout)
    return game.drive(LapConfig(track, seed=0, seconds=seconds))
