"""Minimal ICC profiles, written from the specification."""

import struct

D50 = (0.9642, 1.0, 0.8249)
ADOBE_PRIMARIES = [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)]


def _pack_fixed_point(values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def _pack_xyz(values):
    return b"XYZ \0\0\0\0" + _pack_fixed_point(values)


def _pack_gamma(value):
    return b"curv\0\0\0\0" + struct.pack(">IHH", 1, round(value * 256), 0)


def _pack_profile(device_class, color_space, connection_space, tags):
    table, data = struct.pack(">I", len(tags)), b""
    start = 132 + 12 * len(tags)
    for name, tag in tags.items():
        table += name + struct.pack(">II", start + len(data), len(tag))
        data += tag
    header = (
        struct.pack(">I4xI", start + len(data), 0x02100000)
        + device_class
        + color_space
        + connection_space
    )
    header += bytes(12) + b"acsp" + bytes(28) + _pack_fixed_point(D50)
    return header.ljust(128, b"\0") + table + data


def make_wide_gamut_profile(gamma=2.2):
    tags = {b"wtpt": _pack_xyz(D50)}
    for channel, primary in zip([b"r", b"g", b"b"], ADOBE_PRIMARIES, strict=True):
        tags |= {channel + b"XYZ": _pack_xyz(primary), channel + b"TRC": _pack_gamma(gamma)}
    return _pack_profile(b"mntr", b"RGB ", b"XYZ ", tags)


def make_linear_gray_profile():
    return _pack_profile(
        b"mntr", b"GRAY", b"XYZ ", {b"wtpt": _pack_xyz(D50), b"kTRC": _pack_gamma(1)}
    )


def make_black_only_cmyk_profile():
    """Lightness decreases linearly with K, and does not depend on C, M or Y."""
    curve = bytes(range(256))
    grid = bytes([255, 128, 128, 0, 128, 128]) * 8
    identity = _pack_fixed_point([1, 0, 0, 0, 1, 0, 0, 0, 1])
    table = b"mft1\0\0\0\0" + bytes([4, 3, 2, 0]) + identity + curve * 4 + grid + curve * 3
    return _pack_profile(b"prtr", b"CMYK", b"Lab ", {b"wtpt": _pack_xyz(D50), b"A2B0": table})
