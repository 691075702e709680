"""These need NumPy alone, so they also run on its oldest version, which wraps integers."""

import numpy as np
import pytest

from gpu_cloud_node.formats.points import parse_rows


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i4", "u4", "i8", "u8"])
def test_an_integer_is_exact_or_refused(kind):
    dtype, ends = np.dtype([("a", kind)]), (int(np.iinfo(kind).min), int(np.iinfo(kind).max))
    assert parse_rows(b"%d\n%d\n12.00" % ends, dtype)["a"].tolist() == [*ends, 12]
    for wrong in (ends[0] - 1, ends[1] + 1, 1.5, "inf"):
        with pytest.raises(ValueError, match="point 2 has"):
            parse_rows(f"0\n{wrong}\n".encode(), dtype)
