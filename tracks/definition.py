"""The schema of a track file."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from tracks.toml_loader import NormalisedKeyword, StrictModel

MAX_MINUTES = 120

Coordinate = Annotated[float, Field(ge=-20_000, le=20_000)]
Scenery = Literal["sky", "snow", "mountain", "plain"]


class TrackDefinition(StrictModel):
    name: str
    description: str = ""
    scenery: Annotated[Scenery, NormalisedKeyword] = "plain"
    edge: Annotated[Literal["wall", "open"], NormalisedKeyword] = "wall"
    width_m: float = Field(default=10.0, ge=4, le=30)
    verge_m: float = Field(default=0.0, ge=0, le=10)  # slow ground between the road and its edge
    lanes: int = Field(default=1, ge=1, le=4)  # the driver uses the rightmost
    vehicle: Annotated[Literal["kart", "car"], NormalisedKeyword] = "kart"
    # the speed that the driver holds with the pedals
    speed_kmh: float | None = Field(default=None, ge=30, le=130)
    cruise_speed_kmh: float | None = Field(default=None, ge=20, le=130)
    crosswind_deg: float = Field(default=0.0, ge=0, le=20)  # RMS, as the wheel angle that would cancel it
    lead_car: bool = False  # its speed oscillates about speed_kmh
    stimulus: bool = False  # the Detection Response Task
    minutes: float | None = Field(default=None, gt=0, le=MAX_MINUTES)  # a timed drive instead of a lap
    # East, north and up, in driving order. The first is the start line and the last joins it.
    points_m: list[tuple[Coordinate, Coordinate, Coordinate]] = Field(min_length=4, max_length=2000)

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
            raise ValueError("use up to 40 letters from A to Z, digits, - and _, as in ring-road")
        return name

    @model_validator(mode="after")
    def _validate_task(self) -> Self:
        if self.speed_kmh and self.cruise_speed_kmh:
            raise ValueError("set speed_kmh (held with the pedals) or cruise_speed_kmh, but not both")
        if self.vehicle == "kart" and (self.speed_kmh or self.lead_car):
            raise ValueError('speed_kmh and lead_car need vehicle = "car"')
        if self.lead_car and not self.speed_kmh:
            raise ValueError("lead_car needs speed_kmh, which is the lead car's mean speed")
        if self.vehicle == "car" and not self.set_speed_kmh:
            raise ValueError("a car needs speed_kmh (held with the pedals) or cruise_speed_kmh")
        return self

    @property
    def set_speed_kmh(self) -> float | None:
        return self.cruise_speed_kmh or self.speed_kmh
