"""What large clouds need on their way: a DDS profile, socket buffers and shared memory."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from ...environment import (
    PROFILE_VARIABLES,
    has_own_profile,
    is_loopback_only,
    profile_path,
    share_path,
)
from .finding import Finding

_PROFILE = "DDS profile"
_LEAST_SEGMENT = 16 << 20  # two clouds of a 128-beam sensor, and some room
_PROCESSES = 3  # a driver, the node and a consumer


def shipped_size(tag: str) -> int:
    """A number of bytes in the shipped profile."""
    return max(_sizes(ElementTree.parse(share_path("config/fastdds.xml")).getroot(), tag))


def _sizes(profile: ElementTree.Element, tag: str) -> list[int]:
    return [int(element.text or 0) for element in profile.findall(f".//{{*}}{tag}")]


def judge_profile(environ: Mapping[str, str], rmw: str, distro: str) -> Finding:
    """`rmw` is empty with no ROS."""
    if "cyclonedds" in rmw:
        if environ.get("CYCLONEDDS_URI"):
            return Finding(_PROFILE, "ok", "Cyclone DDS has a configuration in CYCLONEDDS_URI")
        fix = "point CYCLONEDDS_URI at a configuration that raises SocketReceiveBufferSize"
        return Finding(_PROFILE, "warn", "Cyclone DDS runs with its default buffers", fix)
    if rmw and "fastrtps" not in rmw:
        return Finding(_PROFILE, "skip", f"the profile is for Fast DDS, not {rmw}")
    variable = PROFILE_VARIABLES[distro not in ("humble", "iron", "jazzy", "")]
    export = f"export {variable}={shlex.quote(str(profile_path(environ)))}"
    loopback = is_loopback_only(environ)
    named = environ.get(variable) or environ.get(PROFILE_VARIABLES[0])
    if named:
        return _judge_file(Path(named), export, loopback)
    if environ.get(PROFILE_VARIABLES[1]) and distro:
        return Finding(_PROFILE, "FAIL", f"{distro} ignores {PROFILE_VARIABLES[1]}", export)
    if environ.get(PROFILE_VARIABLES[1]):
        return _judge_file(Path(environ[PROFILE_VARIABLES[1]]), export, loopback)
    if has_own_profile(environ):
        detail = "FASTDDS_BUILTIN_TRANSPORTS or a profile in this folder stands in for ours"
        return Finding(_PROFILE, "warn", detail, f"if large clouds go missing: {export}")
    detail = (
        "none in this shell; the node brings its own, but large clouds from a driver "
        "started here take longer"
    )
    return Finding(_PROFILE, "warn", detail, export)


def _judge_file(path: Path, export: str, loopback: bool) -> Finding:
    try:
        profile = ElementTree.parse(path).getroot()
        segment = max(_sizes(profile, "segment_size"), default=0)
    except OSError as error:
        return Finding(_PROFILE, "FAIL", f"{path}: {error.strerror}", export)
    except (ElementTree.ParseError, ValueError) as error:
        return Finding(_PROFILE, "FAIL", f"{path} is not a valid profile: {error}", export)
    if profile.find(".//{*}participant[@is_default_profile='true']") is None:
        detail = f'{path} has no participant with is_default_profile="true", so ROS ignores it'
        return Finding(_PROFILE, "warn", detail, export)
    if loopback and _leaves_loopback(profile):
        detail = f"{path} opens the network, although ROS_LOCALHOST_ONLY is 1"
        return Finding(_PROFILE, "FAIL", detail, export)
    if segment < _LEAST_SEGMENT:
        fix = (
            f"give its SHM transport a segment_size of {shipped_size('segment_size')}, or {export}"
        )
        return Finding(_PROFILE, "warn", f"{path} has no segment that holds large clouds", fix)
    return Finding(_PROFILE, "ok", f"{path}, with a segment of {_megabytes(segment)}")


def _leaves_loopback(profile: ElementTree.Element) -> bool:
    used = {name.text for name in profile.findall(".//{*}userTransports/{*}transport_id")}
    for transport in profile.findall(".//{*}transport_descriptor"):
        if transport.findtext("{*}transport_id") in used and transport.findtext("{*}type") != "SHM":
            allowed = {each.text for each in transport.findall("{*}interfaceWhiteList/*")}
            allowed |= {each.get("name") for each in transport.findall(".//{*}allowlist/*")}
            if not allowed or allowed - {"127.0.0.1", "::1", "lo"}:
                return True
    return False


def judge_sockets(folder: Path = Path("/proc/sys/net/core"), rmw: str = "") -> Finding:
    if "zenoh" in rmw:
        return Finding("Sockets", "skip", "the limits are for UDP, and Zenoh uses TCP")
    wanted = {"rmem_max": shipped_size("receiveBufferSize")}
    wanted["wmem_max"] = shipped_size("sendBufferSize")
    try:
        limits = {name: int((folder / name).read_text()) for name in wanted}
    except (OSError, ValueError):
        return Finding("Sockets", "skip", "the limits are not visible here; check on the host")
    detail = " and ".join(f"net.core.{name} is {_megabytes(limits[name])}" for name in wanted)
    raised = [f"net.core.{name}={size}" for name, size in wanted.items() if limits[name] < size]
    if not raised:
        return Finding("Sockets", "ok", detail)
    fix = f"sudo sysctl -w {' '.join(raised)}   # to keep it, add the values to /etc/sysctl.conf"
    detail += ": too small for the largest clouds from another host or a driver with no profile"
    return Finding("Sockets", "warn", detail, fix)


def free_shared_memory(folder: str = "/dev/shm") -> int | None:
    return shutil.disk_usage(folder).free if os.access(folder, os.W_OK) else None


def judge_shared_memory(free: int | None, rmw: str) -> Finding:
    if rmw and "fastrtps" not in rmw:
        return Finding("/dev/shm", "skip", f"the profile's segments are for Fast DDS, not {rmw}")
    segment = shipped_size("segment_size")
    if free is not None and free > _PROCESSES * segment:
        return Finding("/dev/shm", "ok", f"{_megabytes(free)} free")
    state = "missing or not writable" if free is None else f"{_megabytes(free)} free"
    detail = f"{state}; each process with the profile takes {_megabytes(segment)}"
    fix = "start a container with --ipc=host or --shm-size=1g; `fastdds shm clean` frees leftovers"
    broken = "fastrtps" in rmw and (free or 0) <= segment
    return Finding("/dev/shm", "FAIL" if broken else "warn", detail, fix)


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.{int(size < 10 << 20)}f} MB"
