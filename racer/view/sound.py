"""Engine and impact sound, synthesised a frame at a time and queued to SDL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from racer.interfaces.scene import Scene
from racer.view.bindings import sdl2

RATE_HZ = 44_100
QUEUED_S = 0.08  # covers a late frame without noticeable latency
SAMPLE_BYTES = 4
IDLE_HZ, HZ_PER_MPS, THROTTLE_HZ = 42.0, 3.6, 10.0
SMOOTHING_S = 0.08
HARMONICS = np.array([0.5, 1, 1.5, 2, 3, 4, 5, 6])
HARMONIC_AMPLITUDES = np.array([0.2, 0.8, 0.15, 0.7, 0.45, 0.28, 0.16, 0.1])
IMPACT_HZ, IMPACT_DECAY_S = 75.0, 0.09
IMPACT_DEBOUNCE_S = 0.25  # bouncing along a wall is one impact


class Synthesiser:
    """Pitch and loudness are smoothed and the phase is continuous, so blocks join without a click."""

    def __init__(self) -> None:
        self._levels = np.array([IDLE_HZ, 0.0, 0.0])  # pitch, engine loudness, noise loudness
        self._cycles = 0.0
        self._since_impact_s = self._since_touch_s = 60.0
        self._noise_index = 0
        window = np.hanning(24)
        self._noise = np.convolve(np.random.default_rng(0).normal(size=2 * RATE_HZ), window / 4, "same")

    def generate_block(self, scene: Scene, sample_count: int) -> NDArray[np.float32]:
        time_s = np.arange(1, sample_count + 1) / RATE_HZ
        touching = scene.touching and scene.running
        speed_mps = abs(scene.speed_mps) * scene.running
        if touching and self._since_touch_s > IMPACT_DEBOUNCE_S:
            self._since_impact_s = 0.0
        pitch_hz = IDLE_HZ + HZ_PER_MPS * speed_mps + THROTTLE_HZ * scene.throttle
        engine_level = 0.06 + 0.05 * scene.throttle if scene.running else 0.0
        noise_level = (0.003 if touching else 0.0005) * min(speed_mps, 30)
        target = np.array([pitch_hz, engine_level, noise_level])
        levels = target + (self._levels - target) * np.exp(-time_s / SMOOTHING_S)[:, None]
        cycles = self._cycles + levels[:, 0].cumsum() / RATE_HZ
        noise_samples = self._noise.take(self._noise_index + np.arange(sample_count), mode="wrap")
        impact_s = self._since_impact_s + time_s
        impact = np.exp(-impact_s / IMPACT_DECAY_S) * (
            0.4 * np.sin(2 * np.pi * IMPACT_HZ * impact_s) + 0.12 * noise_samples
        )
        wave = levels[:, 1] * (np.sin(2 * np.pi * np.outer(cycles, HARMONICS)) @ HARMONIC_AMPLITUDES)

        self._levels, self._cycles, self._since_impact_s = levels[-1], cycles[-1] % 2, impact_s[-1]
        self._since_touch_s = 0.0 if touching else self._since_touch_s + time_s[-1]
        self._noise_index = (self._noise_index + sample_count) % len(self._noise)
        return np.asarray(np.tanh(wave + levels[:, 2] * noise_samples + impact), np.float32)


class AudioOutput:
    """Does nothing if there is no audio device."""

    def __init__(self) -> None:
        self._synthesiser = Synthesiser()
        self._device = self._queued_bytes = 0
        with _suppress_stderr():  # ALSA prints eight lines when there is no sound card
            self._started = sdl2.SDL_InitSubSystem(sdl2.SDL_INIT_AUDIO) == 0
            if self._started:
                audio_spec = sdl2.SDL_AudioSpec(RATE_HZ, sdl2.AUDIO_F32SYS, 1, 512)
                self._device = sdl2.SDL_OpenAudioDevice(None, 0, audio_spec, None, 0)
                sdl2.SDL_PauseAudioDevice(self._device, 0)

    def play(self, scene: Scene) -> None:
        if self._device:
            free_samples = int(QUEUED_S * RATE_HZ) - sdl2.SDL_GetQueuedAudioSize(self._device) // SAMPLE_BYTES
            if free_samples > 0 or scene.touching:  # an impact is reported on one frame only
                block = self._synthesiser.generate_block(scene, max(free_samples, 1))
                sdl2.SDL_QueueAudio(self._device, block.ctypes.data, block.nbytes)
                self._queued_bytes += block.nbytes

    @property
    def output(self) -> str | None:
        """The audio driver's name, or None until it has consumed some of the queued samples."""
        if self._device and self._queued_bytes > sdl2.SDL_GetQueuedAudioSize(self._device):
            return str(sdl2.SDL_GetCurrentAudioDriver().decode())
        return None

    def close(self) -> None:
        if self._device:
            sdl2.SDL_CloseAudioDevice(self._device)
        if self._started:
            sdl2.SDL_QuitSubSystem(sdl2.SDL_INIT_AUDIO)


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Redirect file descriptor 2, which C libraries write to directly."""
    saved_fd = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(saved_fd, 2)
        os.close(saved_fd)
