"""Process-wide settings for a program that receives large messages: allocator, collector and Fast DDS."""

import ctypes
import gc
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROFILE_VARIABLES = {
    "libfastdds": "FASTDDS_DEFAULT_PROFILES_FILE",
    "libfastrtps": "FASTRTPS_DEFAULT_PROFILES_FILE",
}
"""The variable that names a profile, for Fast DDS 3 (from Kilted on) and for Fast DDS 2."""

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

# Each of these selects or implies Fast DDS's transports.
_USER_TRANSPORT_VARIABLES = (
    *PROFILE_VARIABLES.values(),
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTDDS_ENVIRONMENT_FILE",
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
)
_USER_PROFILE_FILES = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")
_LOOPBACK_ONLY = "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"
# Shared memory stays available for sending. The locator list, which omits it, is what publishers send to.
_UDP_RECEIVE_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"><profiles>
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>udp</transport_id><type>UDPv4</type>
      <receiveBufferSize>16777216</receiveBufferSize>{interfaces}
    </transport_descriptor>
    <transport_descriptor><transport_id>shm</transport_id><type>SHM</type></transport_descriptor>
  </transport_descriptors>
  <participant profile_name="eye_detector" is_default_profile="true"><rtps>
    <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
    <userTransports><transport_id>udp</transport_id><transport_id>shm</transport_id></userTransports>
    <useBuiltinTransports>false</useBuiltinTransports>
  </rtps></participant>
</profiles></dds>
"""


@contextmanager
def receive_over_udp() -> Iterator[None]:
    """Make Fast DDS receive over UDP with a large buffer, unless the user has configured its transports.

    A publisher's default shared-memory segment is smaller than one color image, so it overwrites best-effort
    images before they are read. Over UDP the receiver sets the buffer size. Discovery is unchanged.

    Enter this context after `rclpy.init`, and create the process's first node inside it.
    """
    variable = _get_profile_variable()
    has_user_profile = any(Path(name).exists() for name in _USER_PROFILE_FILES)
    if not variable or has_user_profile or any(map(os.getenv, _USER_TRANSPORT_VARIABLES)):
        yield
        return
    # Humble restricts only the transport that it adds itself to the loopback interface.
    interfaces = _LOOPBACK_ONLY if os.getenv("ROS_LOCALHOST_ONLY") == "1" else ""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "profile.xml")
        path.write_text(_UDP_RECEIVE_PROFILE.format(interfaces=interfaces))
        os.environ[variable] = str(path)
        try:
            yield
        finally:
            del os.environ[variable]


def configure_allocator() -> None:
    """Make glibc reuse image-sized buffers.

    By default it maps, faults in and unmaps each one, which at 1080p costs more than the rest of the node.
    """
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 32 << 20)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 256 << 20)


def release_memory() -> None:
    """Free unreachable networks now. The collector's thresholds count objects, not bytes."""
    was_frozen = gc.get_freeze_count() > 0
    gc.unfreeze()
    gc.collect()
    if was_frozen:
        gc.freeze()
    # Freed blocks stay resident if later allocations do not fit them.
    _call_glibc("malloc_trim", 0)


def use_one_blas_thread() -> None:
    """Prevent OpenBLAS from starting a thread pool. Call this before importing NumPy."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _get_profile_variable() -> str | None:
    """Return the profile variable of the loaded Fast DDS, or None for another middleware or system.

    Setting both variables would log a deprecation warning on Kilted.
    """
    maps_path = Path("/proc/self/maps")
    mappings = maps_path.read_text(errors="replace") if maps_path.exists() else ""
    return next((name for library, name in PROFILE_VARIABLES.items() if f"/{library}." in mappings), None)


def _call_glibc(name: str, *arguments: int) -> None:
    """Call the C library's function `name`, if it has one."""
    function = getattr(ctypes.CDLL(None), name, None) if os.name == "posix" else None
    if function:
        function(*arguments)
