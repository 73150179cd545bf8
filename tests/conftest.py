from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets that lie beside the checkout and are not part of it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside this checkout")
    return folder
