"""A lap as one XML file. lap.xsd is the format."""

import math
import re
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from telemetry.errors import InputError
from telemetry.files import read_limited
from telemetry.laps.channel_codec import StoredChannels, encode_channel
from telemetry.laps.lap import Channels, Device, Lap, LapEvent, LapInfo, TrackInfo
from telemetry.measures import MEASURES, Thresholds, Window

FORMAT = 1
SCHEMA_PATH = Path(__file__).with_name("lap.xsd")
MAX_BYTES = 1_000_000_000  # about 30 hours at 120 Hz
MAX_ELEMENTS = 1_000_000
PAPER_MEASURES = [measure for measure in MEASURES.values() if measure.group == "paper"]
MAX_CHANNELS = 512
HEADER_BYTES = 4096
CHANNEL_START, CHANNEL_END = re.compile(rb'<channel name="\w+">'), b"</channel>"
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def serialize_lap(lap: Lap, thresholds: Thresholds) -> bytes:
    info, road = lap.info, lap.info.road
    root = _make_element(
        None,
        "lap",
        format=FORMAT,
        subject=info.subject,
        number=info.number,
        role=info.role,
        driver=info.driver,
        complete=str(lap.complete).lower(),
        started=info.started and info.started.isoformat(),
        seed=info.seed,
        rate_hz=info.rate_hz,
        software=info.software,
    )
    device = _make_element(root, "device", kind=info.device.kind, name=info.device.name)
    for name, setting in info.device.settings.items():
        _make_element(device, "setting", name=name, value=setting)
    _make_element(root, "track", **asdict(road) | {"source": None}).text = road.source
    measures = _make_element(root, "measures", **asdict(thresholds))
    whole_lap = Window(lap, 0, math.inf, thresholds)
    for measure in PAPER_MEASURES:
        if not math.isnan(value := measure(whole_lap)):
            _make_element(measures, measure.name).text = f"{value:.10g}"
    quality = _make_element(root, "quality")
    for name, figure in lap.quality.items():
        _make_element(quality, "figure", name=name, value=figure)
    events = _make_element(root, "events")
    for event in lap.events:
        _make_element(events, "event", **event._asdict() | {"detail": event.detail or None})
    _add_channels(root, "raw", lap.raw)
    _add_channels(root, "samples", lap.samples)
    outline = etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True)
    # Numbers need no escaping, and lxml would take as long to check them as orjson does to print them.
    *openings, ending = outline.split(CHANNEL_END)
    texts = map(encode_channel, [*lap.raw.values(), *lap.samples.values()])
    parts = (
        part for opening, text in zip(openings, texts, strict=True) for part in (opening, text, CHANNEL_END)
    )
    return b"".join([*parts, ending])


def read_lap(path: Path) -> Lap:
    return parse_lap(read_lap_file(path), path)


def read_lap_file(path: Path) -> bytes:
    return read_limited(path, MAX_BYTES, "lap file")


def read_lap_header(path: Path) -> dict[str, str]:
    """The root element's attributes, without reading the samples. Empty for an unreadable file."""
    parser = etree.XMLPullParser(["start"], resolve_entities=False, recover=True)
    with suppress(OSError, etree.XMLSyntaxError), path.open("rb") as file:
        parser.feed(file.read(HEADER_BYTES))
    return next((dict(element.items()) for _, element in parser.read_events()), {})


def parse_lap(content: bytes, path: Path) -> Lap:
    outline, numbers = _extract_channel_texts(content)
    root = _parse(outline, path)
    device, track, _, quality, events, raw, samples = root
    try:
        lap = Lap(
            _read_info(root, device, track),
            samples=_read_channels(samples, numbers, path),
            complete=root.get("complete") == "true",
            events=tuple(map(_read_event, events)),
            raw=_read_channels(raw, numbers, path),
            quality={figure.attrib["name"]: float(figure.attrib["value"]) for figure in quality},
        )
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    for channel in ("steering_deg",) if lap.info.rate_hz else ("steering_deg", "time_s"):
        if channel not in lap.samples:
            raise InputError(f"{path} is damaged: it has no {channel} channel.")
    if lap.info.rate_hz is None and not (np.diff(lap.time_s) > 0).all():
        raise InputError(f"{path} is damaged: its times do not rise.")
    return lap


def _make_element(parent: etree._Element | None, tag: str, /, **attributes: object) -> etree._Element:
    # A stray control character in a device's name must not cost the lap.
    escaped = {
        name: NOT_XML.sub("\ufffd", str(value)) for name, value in attributes.items() if value is not None
    }
    return etree.Element(tag, escaped) if parent is None else etree.SubElement(parent, tag, escaped)


def _add_channels(root: etree._Element, tag: str, channels: Channels) -> None:
    group = _make_element(root, tag, count=max(map(len, channels.values()), default=0))
    for name in channels:
        _make_element(group, "channel", name=name).text = ""


@cache
def _load_schema() -> etree.XMLSchema:
    return etree.XMLSchema(file=SCHEMA_PATH)


def _extract_channel_texts(content: bytes) -> tuple[bytes, dict[str, bytes]]:
    """Replace each channel's text with a key, since lxml would spend most of a read on that text."""
    numbers: dict[str, bytes] = {}
    parts, done = [], 0
    while len(numbers) < MAX_CHANNELS and (opening := CHANNEL_START.search(content, done)):
        end = content.find(b"<", opening.end())
        if not content.startswith(CHANNEL_END, end):  # a comment, or damage
            break
        numbers[key := f"#{len(numbers)}"] = content[opening.end() : end]
        parts += [content[done : opening.end()], key.encode()]
        done = end
    return b"".join([*parts, content[done:]]), numbers


def _parse(content: bytes, path: Path) -> etree._Element:
    if b"<!DOCTYPE" in content:
        raise InputError(f"{path} has a DOCTYPE, which a lap file never does.")
    if content.count(b"<") > MAX_ELEMENTS:
        raise InputError(f"{path} has more than the limit of {MAX_ELEMENTS:,} XML tags.")
    # huge_tree lifts a 10 MB limit on one text node, which an hour's channel passes.
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path} is cut short, damaged or not a lap file: {error.msg}.") from error
    if root.tag == "lap" and root.get("format", str(FORMAT)) != str(FORMAT):
        raise InputError(
            f"{path} is in lap format {root.get('format')}, and this racer reads {FORMAT}. Upgrade racer."
        )
    try:
        _load_schema().assertValid(root)
    except etree.DocumentInvalid as error:
        raise InputError(f"{path} is not a valid lap file: {error}") from error
    return root


def _read_info(root: etree._Element, device: etree._Element, track: etree._Element) -> LapInfo:
    converters: dict[str, Any] = {
        **dict.fromkeys(("number", "seed"), int),
        **dict.fromkeys(("rate_hz", "lane_width_m", "vehicle_width_m"), float),
        "started": datetime.fromisoformat,
    }

    def convert_attributes(element: etree._Element, *skipped: str) -> dict[str, Any]:
        return {
            name: converters.get(name, str)(text) for name, text in element.items() if name not in skipped
        }

    settings = {setting.attrib["name"]: setting.attrib["value"] for setting in device}
    return LapInfo(
        **convert_attributes(root, "format", "complete"),
        device=Device(**convert_attributes(device), settings=settings),
        road=TrackInfo(**convert_attributes(track), source=track.text or ""),
    )


def _read_event(event: etree._Element) -> LapEvent:
    stamp_us = int(event.attrib["stamp_us"]) if "stamp_us" in event.attrib else None
    return LapEvent(float(event.attrib["time_s"]), event.attrib["kind"], stamp_us, event.get("detail", ""))


def _read_channels(group: etree._Element, numbers: dict[str, bytes], path: Path) -> Channels:
    stored_texts = {channel.attrib["name"]: channel.text or "" for channel in group}
    texts = {name: numbers.get(text, text.encode()) for name, text in stored_texts.items()}
    return StoredChannels(texts, int(group.attrib["count"]), str(path))
