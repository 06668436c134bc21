"""One of the two processes of test_distributed.py. usage: two_ranks.py RANK FOLDER

It prints "passed NAME" for each scenario that does. With one GPU the ranks share it through gloo.
"""

import copy
import datetime
import itertools
import sys
import traceback

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import gemm.torch
from gemm._extension import native
from models import Block
from support import assert_near, integers


def assert_shard_near(found, whole):
    """Compares this rank's part, which needs no all-gather."""
    if isinstance(found, DTensor):
        placements = [Replicate() if placement.is_partial() else placement for placement in found.placements]
        whole = distribute_tensor(whole, found.device_mesh, placements, src_data_rank=None).to_local()
        found = found.redistribute(placements=placements).to_local()
    assert_near(found, whole)


def compare_models(mesh, distribute):
    model = Block().to(mesh.device_type)
    stock = copy.deepcopy(model)
    gemm.torch.accelerate(model)
    distribute(model)
    x = torch.randn(2, 6, 16, device=mesh.device_type)
    with torch.no_grad():
        assert_near(model(x) + 0, stock(x))
    with CommDebugMode() as traffic:
        model(x).square().mean().backward()
    stock(x).square().mean().backward()
    for found, expected in zip(model.parameters(), stock.parameters(), strict=True):
        assert_shard_near(found.grad, expected.grad)
    return traffic.get_comm_counts()


def tensor_parallel(mesh):
    plan = {name: ColwiseParallel() for name in ("attention.q", "attention.k", "attention.v", "mlp.gate", "mlp.up")}
    plan |= {"attention.o": RowwiseParallel(), "mlp.down": RowwiseParallel()}
    counts = compare_models(mesh, lambda model: parallelize_module(model, mesh, plan, src_data_rank=None))
    assert all("all_reduce" in str(operation) for operation in counts), f"weights were moved: {counts}"


def fsdp(mesh):
    def distribute(model):
        for module in (model.attention, model.mlp, model):
            fully_shard(module, mesh=mesh)
            module.set_force_sum_reduction_for_comms(True)  # A sum is the reduction that every backend has.

    compare_models(mesh, distribute)


def every_placement(mesh):
    x, weight, bias, residual = (
        torch.randn(shape, device=mesh.device_type) for shape in ((2, 4, 6), (8, 6), (8,), (4, 1))
    )
    choices = [Replicate(), Shard(0), Shard(1)]
    for activation, of_x, of_weight in itertools.product([None, "relu", "swiglu"], [*choices, Shard(2)], choices):
        placed = [
            distribute_tensor(tensor, mesh, [placement], src_data_rank=None)
            for tensor, placement in ((x, of_x), (weight, of_weight), (bias, Replicate()), (residual, Replicate()))
        ]
        expected = gemm.torch.linear(x, weight, bias, activation, residual)
        assert_shard_near(gemm.torch.linear(*placed[:3], activation, placed[3]), expected)
        found = gemm.torch.matmul(placed[0], placed[1].T, bias=placed[2], activation=activation, residual=placed[3])
        assert_shard_near(found, expected)


def block_scales(mesh):
    """K is one block. The residual invites a division by rows, which would give each half the wrong blocks' scales."""
    a, b = (integers(*shape, device=mesh.device_type).to(torch.float8_e4m3fn) for shape in ((300, 128), (128, 8)))
    a_scale, b_scale = (torch.tensor(values, device=mesh.device_type) for values in ([[1.0], [2.0], [4.0]], [[1.0]]))
    residual = integers(300, 8, device=mesh.device_type, dtype=torch.bfloat16)
    expected = gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale, residual=residual)
    a, b, a_scale, b_scale = (DTensor.from_local(tensor, mesh) for tensor in (a, b, a_scale, b_scale))
    residual = distribute_tensor(residual, mesh, [Shard(0)], src_data_rank=None)  # gloo cannot gather an fp8 operand.
    assert_shard_near(gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale, residual=residual), expected)


def main(rank, folder):
    own_gpus = native.DEVICE == "cuda" and torch.cuda.device_count() > 1
    if native.DEVICE == "cuda":
        torch.cuda.set_device(rank if own_gpus else 0)
    dist.init_process_group(
        "nccl" if own_gpus else "gloo", f"file://{folder}/store", datetime.timedelta(seconds=20), 2, rank
    )
    mesh = DeviceMesh.from_group(dist.group.WORLD, native.DEVICE)
    scenarios = [tensor_parallel, fsdp]
    if own_gpus or native.DEVICE == "cpu":
        scenarios += [every_placement, block_scales]
    else:
        print("skipped every_placement\nskipped block_scales", flush=True)
    for scenario in scenarios:
        torch.manual_seed(0)
        try:
            scenario(mesh)
            print("passed", scenario.__name__, flush=True)
        except Exception:
            traceback.print_exc()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
