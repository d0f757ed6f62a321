import pytest
from hosts import can_make_hosts, make_hosts
from launching import started


@pytest.fixture(autouse=True)
def no_job_outlives_its_test():
    yield
    while started:
        with started.pop() as job:
            job.kill()


@pytest.fixture
def hosts():
    if not can_make_hosts():
        pytest.skip("network namespaces need root and iproute2")
    with make_hosts(2) as made:
        yield made
