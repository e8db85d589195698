import math

import numpy as np
import pytest

from hamstream.model import exact


def test_log_and_exp_agree_with_the_c_library():
    for x in np.linspace(-600, 600, 2001).tolist():
        assert exact.exp(x) == pytest.approx(math.exp(x), rel=1e-12, abs=0)
        assert exact.log(math.exp(x)) == pytest.approx(x, abs=1e-12)


def test_exp_never_reaches_zero_or_infinity():
    assert 0 < exact.exp(-1e9) < 1e-300
    assert 1e300 < exact.exp(1e9) < math.inf
