"""An accelerated model under PyTorch's tensor parallelism and FSDP2, in two processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def logs(device, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = ["timeout", "120", sys.executable, "-X", "faulthandler", Path(__file__).with_name("two_ranks.py")]
    ranks = []
    for rank in "01":
        with (folder / rank).open("w") as log:
            ranks.append(subprocess.Popen([*command, rank, folder], env=environment, stdout=log, stderr=log))
    for process in ranks:
        process.wait()
    return [(folder / rank).read_text() for rank in "01"]


@pytest.mark.parametrize("scenario", ["tensor_parallel", "fsdp", "every_placement", "block_scales"])
def test_two_ranks(logs, scenario):
    if f"skipped {scenario}" in logs[0]:
        pytest.skip("needs collectives beyond those that are asked of gloo on a GPU")
    for log in logs:
        if f"passed {scenario}" not in log:
            pytest.fail(log, pytrace=False)
