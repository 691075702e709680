"""The series that `process` writes: one for each of the node's topics."""

import numpy as np

from ...backends.job import DEFAULT_OUTPUT
from ...formats.products import Product
from ...pipeline import Result
from ...settings import Settings


def is_named(product: Product) -> bool:
    """Whether it is any other than the default output's own, or its ground."""
    return product.topic not in (DEFAULT_OUTPUT, "ground")


def made_outputs(result: Result) -> dict[str, Result]:
    every = {DEFAULT_OUTPUT: result, **result.outputs}
    return {name: one for name, one in every.items() if name not in result.errors}


def points_of(result: Result) -> np.ndarray:
    """The output's points, or its scan's returns, as (N, 3)."""
    if (scan := result.scan) is None:
        return result.cloud.xyz()
    hits = np.flatnonzero(np.isfinite(scan.ranges) & (scan.ranges <= scan.range_max))
    angles = scan.angle_min + scan.angle_increment * hits
    return scan.ranges[hits, None] * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def streams_of(settings: Settings, ground_asked: bool) -> list[Product]:
    """The default output's comes first. A scan's ground is written only if it is asked for."""
    scans = {product.owner for product in settings.products if product.kind == "scan"}
    unasked = [p for p in settings.products if p.member == "ground" and p.owner in scans]
    products = [p for p in settings.products if ground_asked or p not in unasked]
    return sorted(products, key=lambda product: product.topic != DEFAULT_OUTPUT)
