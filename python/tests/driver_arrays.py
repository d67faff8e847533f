"""A least array library on the CUDA driver, for where no real one runs: on the emulator."""

import ctypes
from ctypes import (  # fmt: skip
    POINTER,
    byref,
    c_char_p,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint64,
    c_void_p,
)

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
CAPSULE_NAME = b"dltensor"


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


context, stream = c_void_p(), c_void_p()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuStreamCreate", byref(stream), 1)


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code_and_bits", c_uint8 * 2),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("context_and_deleter", c_void_p * 2),
    ]


class Array:
    """It mirrors the layout of a NumPy array. Its work goes to `stream`, and it is never freed."""

    device = 0

    def __init__(self, mirror, address=None):
        self.mirror, self.shape, self.dtype = mirror, mirror.shape, mirror.dtype
        self.address = address or c_uint64()
        if address is None:
            call("cuMemAlloc_v2", byref(self.address), c_size_t(mirror.nbytes + 16))

    @property
    def T(self):
        return Array(self.mirror.T, self.address)

    def __getitem__(self, start):
        return Array(self.mirror[start], self.address)

    def get(self):
        host = np.empty_like(self.mirror)
        size = c_size_t(host.nbytes)
        call("cuMemcpyDtoHAsync_v2", c_void_p(host.ctypes.data), self.address, size, stream)
        call("cuStreamSynchronize", stream)
        return host

    def __array_namespace__(self):
        return Array

    @staticmethod
    def empty(shape, dtype, device):
        return Array(np.empty(shape, dtype))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        event, axes = c_void_p(), c_int64 * len(self.shape)
        call("cuEventCreate", byref(event), 2)
        call("cuEventRecord", event, globals()["stream"])
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        size = self.dtype.itemsize
        steps = axes(*(stride // size for stride in self.mirror.strides))
        kind = {"f": 2, "c": 5}.get(self.dtype.kind, 0)
        self.tensor = Tensor(
            self.address, (2, 0), len(self.shape), (kind, 8 * size), 1, axes(*self.shape), steps
        )
        return new_capsule(ctypes.addressof(self.tensor), CAPSULE_NAME, None)


def asarray(host):
    array = Array(host.copy("K"))
    source, size = c_void_p(array.mirror.ctypes.data), c_size_t(host.nbytes)
    call("cuMemcpyHtoDAsync_v2", array.address, source, size, stream)
    return array
