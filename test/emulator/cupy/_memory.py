"""Device and pinned memory. It costs nothing until it is touched, and ends at a guard page."""

import ctypes
import mmap
import os
from functools import cache
from typing import NamedTuple

from ._device import CUDARuntimeError, check, finish_all

TOTAL = 4 << 30
UNREGISTERED, HOST, DEVICE = range(3)  # cudaMemoryType
_ALIGNMENT = 256
_JUNK_SIZE = 8 << 20
_NO_ACCESS, _MAP_FIXED = 0, 0x10

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_size_t] * 2


class Allocation(NamedTuple):
    kind: int
    size: int
    mapping: tuple = ()  # start and length; none for the caller's own memory


allocations = {}  # by address


@cache
def _junk():
    """A file to map copy-on-write: as numbers its bytes are huge, so that a stray read shows."""
    descriptor = os.memfd_create("junk")
    os.write(descriptor, b"\x7b" * _JUNK_SIZE)
    return descriptor


def _map(address, size, access, flags, descriptor=-1):
    address = _libc.mmap(address, size, access, mmap.MAP_PRIVATE | flags, descriptor, 0)
    if address == -1:
        raise MemoryError("mmap failed")
    return address


def free_bytes():
    return TOTAL - sum(one.size for one in list(allocations.values()) if one.kind == DEVICE)


def allocate(kind, size):
    check()
    if kind == DEVICE and size > free_bytes():
        raise CUDARuntimeError("cudaErrorMemoryAllocation: out of memory")
    if not size:
        return 0
    usable = size + -size % mmap.PAGESIZE
    length = usable + 2 * mmap.PAGESIZE
    start = _map(0, length, _NO_ACCESS, mmap.MAP_ANONYMOUS)
    first, access = start + mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE
    if kind == DEVICE:
        for at in range(0, usable, _JUNK_SIZE):
            _map(first + at, min(_JUNK_SIZE, usable - at), access, _MAP_FIXED, _junk())
    else:
        _map(first, usable, access, _MAP_FIXED | mmap.MAP_ANONYMOUS)
    address = first + (usable - size) // _ALIGNMENT * _ALIGNMENT
    allocations[address] = Allocation(kind, size, (start, length))
    return address


def release(kind, address):
    idle = finish_all()
    if not address:
        return
    if address not in allocations or allocations[address].kind != kind:
        raise CUDARuntimeError("cudaErrorInvalidValue: invalid argument")
    mapping = allocations.pop(address).mapping
    if idle and mapping:
        _libc.munmap(*mapping)


def kind_of(address, size=1):
    """Raises if the bytes start in an allocation and run past its end."""
    for start, allocation in allocations.copy().items():  # a finalizer may free one meanwhile
        if start <= address < start + allocation.size:
            if address + size > start + allocation.size:
                raise CUDARuntimeError("cudaErrorInvalidValue: invalid argument")
            return allocation.kind
    return UNREGISTERED
