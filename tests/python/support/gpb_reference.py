"""gPb's stages by their definitions, in NumPy and SciPy, in float64."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg

ANGLES = np.arange(8) * np.pi / 8
LINKS = [(y, x) for y in range(6) for x in range(-5, 6) if (y, x) > (0, 0) and x * x + y * y <= 25]


def along_and_across(angle, dx, dy):
    return dx * np.sin(angle) + dy * np.cos(angle), dx * np.cos(angle) - dy * np.sin(angle)


def square(radius):
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    return dx, dy


def balanced(taps):
    return (taps - taps.mean()) / np.abs(taps - taps.mean()).sum()


def convolved(image, taps):
    return scipy.signal.convolve2d(np.pad(image, len(taps) // 2, "symmetric"), taps, "valid")


def lab_bins(rgb):
    """Before they are rounded down."""
    matrix = [
        np.array([0.412453, 0.357580, 0.180423]) / 0.950456,
        np.array([0.212671, 0.715160, 0.072169]),
        np.array([0.019334, 0.119193, 0.950227]) / 1.088754,
    ]
    xyz = np.einsum("ij,jyx->iyx", matrix, rgb**2.5)
    fx, fy, fz = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    lightness = np.where(xyz[1] > 0.008856, 116 * fy - 16, 903.3 * xyz[1])
    unit = [lightness / 100, (500 * (fx - fy) + 73) / 168, (200 * (fy - fz) + 73) / 168]
    return np.clip(25 * np.stack(unit), 0, 24.5)


def texton_filters():
    for sigma in (2, 2 * np.sqrt(2)):
        radius, width = int(np.ceil(3 * sigma)), sigma / 3
        for odd in (False, True):
            for angle in ANGLES:
                q = int(np.ceil(round(radius * (abs(np.cos(angle)) + abs(np.sin(angle))), 9)))
                p = 2 ** q.bit_length()
                n = np.arange(-p, p)
                profile = (n**2 / width**2 - 1) * np.exp(-(n**2) / (2 * width**2))
                profile = scipy.signal.hilbert(profile).imag if odd else profile
                n, profile = n[abs(n) <= q], profile[abs(n) <= q]
                along, across = along_and_across(angle, *square(radius))
                yield balanced(
                    np.interp(along, n, np.exp(-(n**2) / (2 * sigma**2)))
                    * np.interp(across, n, profile - profile.mean())
                )
        distance = np.hypot(*square(radius))
        wide, narrow = (np.exp(-(distance**2) / (2 * s**2)) for s in (sigma, sigma / np.sqrt(2)))
        yield balanced(wide / wide.sum() - narrow / narrow.sum())


def texton_responses(rgb):
    grey = np.tensordot([0.29894, 0.58704, 0.11402], rgb, 1)
    return np.stack([convolved(grey, taps) for taps in texton_filters()])


def half_disc_gradients(labels, bins, radius, sigma=0.0):
    height, width = labels.shape
    one_hot = np.pad(labels, radius, "symmetric")[..., None] == np.arange(bins)
    wedges = np.zeros((16, height, width, bins))
    for dx, dy in zip(*(d.ravel() for d in square(radius)), strict=True):
        if dx * dx + dy * dy <= radius * radius:
            degrees = round(np.degrees(np.arctan2(dx + 0.5, dy + 0.5)) % 360, 6)
            wedges[int(degrees // 22.5)] += one_hot[radius + dy :, radius + dx :][:height, :width]
    if sigma:
        apart = abs(np.arange(bins) - np.arange(bins)[:, None])
        wedges = wedges @ (np.exp(-(apart**2) / (2 * sigma**2)) * (apart <= np.ceil(3 * sigma)))
    wedges /= np.maximum(wedges.sum(-1, keepdims=True), 1e-300)
    halves = [
        (wedges[k : k + 8].sum(0), np.delete(wedges, range(k, k + 8), 0).sum(0)) for k in range(8)
    ]
    return np.stack([((g - h) ** 2 / np.maximum(g + h, 1e-300)).sum(-1) / 2 for g, h in halves])


def parabola_smooth(cues, radius):
    out = np.empty_like(cues)
    height, width = cues.shape[1:]
    for k, angle in enumerate(ANGLES):
        dx, dy = square(radius)
        t, n = along_and_across(angle, dx, dy)
        support = (n / radius) ** 2 + (t / max(1.5, radius / 4)) ** 2 <= 1 + 1e-12
        dx, dy, n = dx[support], dy[support], n[support].round(12)
        design = np.vander(n, 3, increasing=True)
        interior = np.linalg.pinv(design)[0]
        for y, x in np.ndindex(height, width):
            seen = (y + dy >= 0) & (y + dy < height) & (x + dx >= 0) & (x + dx < width)
            refits = not seen.all() and len(np.unique(n[seen].round(9))) >= 3
            taps = np.linalg.pinv(design[seen])[0] if refits else interior[seen]
            out[k, y, x] = taps @ cues[k, y + dy[seen], x + dx[seen]]
    return out


def oriented_nms(oriented):
    strength, best = oriented.max(0).clip(0), oriented.argmax(0)
    out = np.zeros_like(strength)

    def blend(y, x, normal_y, normal_x):
        small, large = sorted([abs(normal_y), abs(normal_x)])
        corner = int(np.sign(normal_y)), int(np.sign(normal_x))
        axis = (corner[0], 0) if abs(normal_y) == large else (0, corner[1])
        total = 0
        for (dy, dx), share in [(axis, 1 - small / large), (corner, small / large)]:
            if not (0 <= y + dy < len(out) and 0 <= x + dx < out.shape[1]):
                return np.inf
            angle = abs(ANGLES[best[y, x]] - ANGLES[best[y + dy, x + dx]])
            angle = min(angle, np.pi - angle)
            total += share * strength[y + dy, x + dx] * np.cos(max(0, angle - np.pi / 8))
        return total

    for y, x in np.ndindex(out.shape):
        normal = np.round([-np.sin(ANGLES[best[y, x]]), np.cos(ANGLES[best[y, x]])], 12)
        if strength[y, x] > max(blend(y, x, *normal), blend(y, x, *-normal)):
            out[y, x] = strength[y, x]
    return out


def intervening_contour(strength):
    height, width = strength.shape
    padded = np.pad(strength, 6)

    def at(y, x):
        return padded[6 + y :, 6 + x :][:height, :width]

    def weight(start, line):
        length = max(map(abs, line))

        def nearest(step, extent):
            return int(
                np.sign(extent) * np.ceil(Fraction(step * abs(extent), length) - Fraction(1, 2))
            )

        path = [
            [s + nearest(i, e) for s, e in zip(start, line, strict=True)] for i in range(length + 1)
        ]
        costs = []
        for (y0, x0), (y1, x1) in pairwise(path):
            y, x = min(y0, y1), min(x0, x1)
            costs += [at(y, x)] + ([at(y, x + 1), at(y + 1, x)] if y0 != y1 and x0 != x1 else [])
        s = 1 / (1 + np.exp(-(1.8682 - 1.3113 * np.max(costs, 0) / 0.3130)))
        return np.exp(-(1 - s) / 0.1)

    y, x = np.indices(strength.shape)
    return np.stack(
        [
            (weight((0, 0), (dy, dx)) + weight((dy, dx), (-dy, -dx)))
            / 2
            * ((y + dy < height) & (x + dx >= 0) & (x + dx < width))
            for dy, dx in LINKS
        ]
    )


def laplacian_and_mass(affinity):
    _, height, width = affinity.shape
    y, x = np.indices((height, width))
    entries = []
    for plane, (dy, dx) in zip(affinity, LINKS, strict=True):
        inside = (y + dy < height) & (x + dx >= 0) & (x + dx < width)
        source = (y * width + x)[inside]
        entries.append((plane[inside], source, source + dy * width + dx))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    upper = scipy.sparse.coo_matrix((values, (rows, columns)), (y.size, y.size))
    weights = upper + upper.T + scipy.sparse.identity(y.size)
    mass = scipy.sparse.diags(np.asarray(weights.sum(1)).ravel())
    return (mass - weights).tocsc(), mass.tocsc()


def ncut_eigenvectors(affinity, count):
    laplacian, mass = laplacian_and_mass(affinity)
    start = np.random.default_rng(0).random(mass.shape[0])
    values, vectors = scipy.sparse.linalg.eigsh(laplacian, count + 1, mass, -1e-6, v0=start)
    order = values.argsort()[1:]
    return values[order], vectors.T[order].reshape(count, *affinity.shape[1:])


def spectral_gradients(vectors, values):
    fine = (np.arange(70) + 0.5) / 10 - 3.5
    planes = []
    for angle in ANGLES:
        t, n = along_and_across(angle, fine, fine[:, None])
        taps = balanced((-n * np.exp(-(n**2 + t**2) / 2)).reshape(7, 10, 7, 10).mean((1, 3)))
        pairs = zip(vectors, values, strict=True)
        planes.append(
            sum(abs(convolved(u, taps)) / np.sqrt(value) for u, value in pairs if value > 0)
        )
    return np.stack(planes)


PASSES = [
    ("NW N NE", "SW S SE"),
    ("N E", "W SW S"),
    ("NW W SW", "NE E SE"),
    ("W N", "S SE E"),
    ("NE E SE", "NW W SW"),
    ("W S", "N NE E"),
    ("SW S SE", "NW N NE"),
    ("S E", "W NW N"),
]


def skeletonize(mask):
    def neighbours(names):
        shifts = [(("N" in n) - ("S" in n), ("W" in n) - ("E" in n)) for n in names.split()]
        return [np.roll(np.pad(mask, 1), shift, (0, 1))[1:-1, 1:-1] for shift in shifts]

    while True:
        before = mask
        for present, absent in PASSES:
            mask = mask & ~(np.all(neighbours(present), 0) & ~np.any(neighbours(absent), 0))
        if (mask == before).all():
            return mask


# By the number of channels: mPb's and gPb's weights of the twelve cues, and that of sPb.
WEIGHTS = {
    3: ([146, 145, 163, 210, 243, 287, 166, 185, 204, 101, 111, 141],
        [0, 0, 39, 50, 58, 69, 40, 44, 49, 24, 27, 170], 74),
    1: ([245, 220, 233, 0, 0, 0, 0, 0, 0, 208, 210, 229],
        [0, 0, 54, 0, 0, 0, 0, 0, 0, 48, 49, 264], 90),
}  # fmt: skip


def local_contours(image, textons):
    """mPb and gPb's local part, for given textons."""
    channels = [*lab_bins(np.broadcast_to(image, (3, *image.shape[1:]))).astype(int), textons]
    settings = [(25, 2.5, (3, 5, 10)), *[(25, 1.25, (5, 10, 20))] * 2]
    settings.append((textons.max() + 1, 0, (5, 10, 20)))
    cues = [
        parabola_smooth(half_disc_gradients(labels, bins, radius, sigma), radius)
        for labels, (bins, sigma, radii) in zip(channels, settings, strict=True)
        for radius in radii
    ]
    return np.tensordot(np.array(WEIGHTS[len(image)][:2]) / 1e4, cues, 1)


def gpb(image, textons, count):
    """mPb, the thin map and gPb, before the sigmoid, for given textons."""
    mpb, local = local_contours(image, textons)
    ridges = np.minimum(1, 1.2 * oriented_nms(mpb))
    values, vectors = ncut_eigenvectors(intervening_contour(ridges), count)
    vectors = [(u - u.min()) / np.ptp(u) for u in vectors]
    oriented = local + WEIGHTS[len(image)][2] / 1e4 * spectral_gradients(vectors, values)
    return mpb, oriented.max(0) * skeletonize(ridges > 0.05), oriented


def sigmoid(z):
    return np.clip((1 / (1 + np.exp(2.7487 - 11.1189 * z)) - 0.0602) / 0.9398, 0, 1)
