import pytest

from tests.approvals.desk import new_desk


@pytest.fixture
def desk(use_agent, worker):
    desk = new_desk()
    use_agent(desk.agent)
    return desk
