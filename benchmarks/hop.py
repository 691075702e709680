"""Runs one of the C++ peers of `benchmarks.node`: `python -m benchmarks.hop PEER ARGUMENT...`.

Python only loads it, which finds ROS's libraries in a distribution and in its wheels alike.
"""

import sys
from ctypes import c_double
from pathlib import Path

import rclpy  # noqa: F401

from gpu_cloud_node.node.allocator import keep_freed_memory
from gpu_cloud_node.tools.bench.native import load_library


def main(peer: str, *arguments: str) -> int:
    keep_freed_memory()  # as the node does, so that it has no edge in the allocator
    library, texts = load_library("hop_peer"), [each.encode() for each in arguments]
    if peer == "relay":
        return int(library.hop_relay(texts[0], int(arguments[1])))
    run = getattr(library, f"hop_{peer}")
    if peer in ("pcl", "depth_pcl"):
        return int(run(load_library("pcl_peer")._name.encode(), c_double(float(arguments[0]))))
    # A driver: the files of its messages, three lists of topics, the reliability and the rate.
    messages = [Path(path).read_bytes() for path in arguments[:-5]]
    sized = [each for message in messages for each in (message, len(message))]
    reliable, rate = arguments[-2] == "reliable", c_double(float(arguments[-1]))
    return int(run(*sized, *texts[-5:-2], reliable, rate))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
