import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Third-party recordings and other programs' outputs, which the project may not hold."""
    if not SHARED_DATA.is_dir():
        reason = "the third-party test data are not in ../shared/data"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return SHARED_DATA
