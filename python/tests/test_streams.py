"""Streams, CUDA graphs and devices."""

import pytest
import torch

import gemm
import gemm.torch

FUNCTIONS = {"matmul": gemm.matmul, "linear": gemm.linear, "operator": torch.ops.gemm.linear}
each_function = pytest.mark.parametrize("multiply", FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
@pytest.mark.parametrize("depth", [64, 16384])  # The deep one splits K, and so may need scratch memory.
def test_no_stream_is_remembered(gpu, multiply, depth):
    a = torch.ones(64, depth, dtype=torch.float16, device=gpu)
    b = torch.ones_like(a).T if multiply is gemm.matmul else torch.ones_like(a)
    assert multiply(a, b).eq(depth).all()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        d = multiply(a, b)
    a.fill_(2)
    graph.replay()
    assert d.eq(2 * depth).all()


@each_function
def test_the_product_waits_its_turn_in_the_current_stream(gpu, multiply):
    a, b = torch.ones(64, 64, device=gpu), torch.ones(64, 64, device=gpu)
    multiply(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        a.fill_(2)
        assert multiply(a, b).eq(128).all()


@each_function
def test_the_tensors_device_is_used(gpu, multiply):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    a = torch.ones(64, 64, device="cuda:1")
    with torch.cuda.device(0):
        d = multiply(a, a)
        assert torch.cuda.current_device() == 0
    assert d.device == a.device
    assert d.eq(64).all()
    with pytest.raises(ValueError, match="is on GPU 0"):
        multiply(a, a.to("cuda:0"))
