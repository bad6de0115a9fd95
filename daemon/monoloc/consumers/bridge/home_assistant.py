"""The retained messages of Home Assistant's MQTT discovery."""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from monoloc.consumers.director_control import DIRECTOR_MODES
from monoloc.version import __version__

DISCOVERY_PREFIX = "homeassistant"

# Templates render JSON's true, false and null as True, False and None. None means unknown.
_BOOLEAN = {"payload_on": "True", "payload_off": "False"}
_DIAGNOSTIC = {"entity_category": "diagnostic"}

# Component, name, state group, field and options.
_SENSORS: list[tuple[str, str, str, str, dict[str, Any]]] = [
    ("binary_sensor", "Speaking", "talker", "speaking", _BOOLEAN | {"device_class": "sound"}),
    ("sensor", "Talker place", "talker", "place", {}),
    ("sensor", "Talker angle", "talker", "angle_deg", {"unit_of_measurement": "°"}),
    ("sensor", "Talker distance", "talker", "distance_m", {"unit_of_measurement": "m"}),
    ("sensor", "Talker distance class", "talker", "distance_class", {}),
    (
        "binary_sensor",
        "Occupancy",
        "occupancy",
        "occupied",
        _BOOLEAN | {"device_class": "occupancy"},
    ),
    ("sensor", "People", "occupancy", "people", {"state_class": "measurement"}),
    ("sensor", "Microphone", "health", "microphone", _DIAGNOSTIC),
    ("sensor", "Camera", "health", "camera", _DIAGNOSTIC),
    (
        "binary_sensor",
        "Problem",
        "health",
        "ok",
        _DIAGNOSTIC | {"device_class": "problem", "payload_on": "False", "payload_off": "True"},
    ),
]
# Component, name, command and options.
_CONTROLS: list[tuple[str, str, str, dict[str, Any]]] = [
    ("button", "Pause", "pause", {}),
    ("button", "Resume", "resume", {}),
    ("select", "Director mode", "mode", {"options": DIRECTOR_MODES}),
]


def compute_node_id(prefix: str) -> str:
    """Return a stable id that is valid both in discovery topics and as an MQTT client id."""
    return f"monoloc{hashlib.sha256(prefix.encode()).hexdigest()[:12]}"


@lru_cache(maxsize=1)
def build_discovery_messages(device: str, prefix: str, *, has_commands: bool) -> Mapping[str, str]:
    """Return payloads by topic. An empty payload removes the entity."""
    node_id = compute_node_id(prefix)

    def build_config(name: str, object_id: str, options: dict[str, Any]) -> str:
        config = {
            "name": name,
            "unique_id": f"{node_id}_{object_id}",
            "availability_topic": f"{prefix}/availability",
            "device": {"identifiers": [node_id], "name": device, "model": "monoloc"},
            "origin": {"name": "monoloc", "sw_version": __version__},
        }
        return json.dumps(config | options)

    payloads = {}
    for component, name, group, field, options in _SENSORS:
        source = {
            "state_topic": f"{prefix}/{group}",
            "value_template": f"{{{{ value_json.{field} }}}}",
        }
        payloads[component, field] = build_config(name, field, source | options)
    for component, name, command, options in _CONTROLS:
        config = build_config(
            name, command, {"command_topic": f"{prefix}/command/{command}"} | options
        )
        payloads[component, command] = config if has_commands else ""
    return {
        f"{DISCOVERY_PREFIX}/{component}/{node_id}/{object_id}/config": payload
        for (component, object_id), payload in payloads.items()
    }
