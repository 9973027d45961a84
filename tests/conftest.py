from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """Other people's files, which are not part of this repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs third-party sample files in ../shared/data")
    return folder
