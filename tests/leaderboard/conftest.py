import pytest
from leaderboard.made_up import Records


@pytest.fixture
def records(tmp_path):
    return Records(tmp_path)
