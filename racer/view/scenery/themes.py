"""The colours and relief of each kind of scenery."""

from dataclasses import dataclass

from racer.view.scenery.meshes import Colour, unpack_rgb
from tracks.definition import Scenery

VISIBILITY_M = 700.0  # where the fog is complete


@dataclass(frozen=True)
class SceneryTheme:
    zenith: Colour
    haze: Colour
    ground: tuple[Colour, Colour]  # blended by noise
    rock: Colour  # steep ground and distant peaks
    verge: Colour
    wall: tuple[Colour, Colour]  # alternating along the road
    relief_m: float  # how far the terrain rises away from the road
    peaks_deg: float  # the elevation angle of the mountains on the horizon
    snow_line: float  # as a fraction of `peaks_deg`


THEMES: dict[Scenery, SceneryTheme] = {
    "sky": SceneryTheme(
        zenith=unpack_rgb(0x3B72C8),
        haze=unpack_rgb(0xF2DCC8),
        ground=(unpack_rgb(0x565C68), unpack_rgb(0x666B75)),
        rock=unpack_rgb(0x8F8FB0),
        verge=unpack_rgb(0xA9ADB5),
        wall=(unpack_rgb(0xE4E7EC), unpack_rgb(0xF0A030)),
        relief_m=0,
        peaks_deg=2.5,
        snow_line=2,
    ),
    "snow": SceneryTheme(
        zenith=unpack_rgb(0x2F6FD0),
        haze=unpack_rgb(0xD3E3F5),
        ground=(unpack_rgb(0xF6F9FF), unpack_rgb(0xE2EBF8)),
        rock=unpack_rgb(0x6E7688),
        verge=unpack_rgb(0xE2EAF5),
        wall=(unpack_rgb(0xE9EDF4), unpack_rgb(0x2F6FC8)),
        relief_m=75,
        peaks_deg=16,
        snow_line=0.3,
    ),
    "mountain": SceneryTheme(
        zenith=unpack_rgb(0x3479D2),
        haze=unpack_rgb(0xC9DEEE),
        ground=(unpack_rgb(0x5B9445), unpack_rgb(0x86AB50)),
        rock=unpack_rgb(0x83807C),
        verge=unpack_rgb(0xA89A7A),
        wall=(unpack_rgb(0xC4BDB0), unpack_rgb(0xA9A294)),
        relief_m=65,
        peaks_deg=14,
        snow_line=0.66,
    ),
    "plain": SceneryTheme(
        zenith=unpack_rgb(0x3F86DC),
        haze=unpack_rgb(0xD6E7F2),
        ground=(unpack_rgb(0x62A04A), unpack_rgb(0xBDBB5C)),
        rock=unpack_rgb(0x5F8A6E),
        verge=unpack_rgb(0x8E9A68),
        wall=(unpack_rgb(0xD5D9DE), unpack_rgb(0xB4BAC2)),
        relief_m=16,
        peaks_deg=3.5,
        snow_line=2,
    ),
}
