"""A link with a delay, for kernels without netem. Usage: delay_line.py MILLISECONDS

Makes the TUN devices end0 and end1, prints an empty line, and then passes each one's packets to the
other until standard input ends. It loses and reorders nothing.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000
LARGEST_PACKET = 65535


def make_device(name: bytes) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name, IFF_TUN | IFF_NO_PI))
    return device


def forward(one: int, other: int, delay: float) -> None:
    opposite = {one: other, other: one}
    in_flight: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(0, in_flight[0][0] - time.monotonic()) if in_flight else None
        for ready in select.select([one, other, sys.stdin.fileno()], [], [], wait)[0]:
            if ready not in opposite:
                return
            packet = os.read(ready, LARGEST_PACKET)
            in_flight.append((time.monotonic() + delay, opposite[ready], packet))
        while in_flight and in_flight[0][0] <= time.monotonic():
            _, device, packet = in_flight.popleft()
            with suppress(OSError):  # the device is not up yet
                os.write(device, packet)


if __name__ == "__main__":
    ends = make_device(b"end0"), make_device(b"end1")
    print(flush=True)
    forward(*ends, delay=float(sys.argv[1]) / 1e3)
