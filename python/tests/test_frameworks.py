"""Arrays that are not PyTorch's."""

import pytest

import gemm

numpy = pytest.importorskip("numpy")


@pytest.fixture(params=["numpy", "cupy", "jax"])
def convert(request, device):
    """Takes a NumPy array to the framework's."""
    if request.param == ("numpy" if device == "cuda" else "cupy"):
        pytest.skip(f"{request.param} has no arrays on the {device} device")
    framework = pytest.importorskip(request.param)
    if request.param != "jax":
        return framework.array
    try:
        place = framework.devices(device)[0]
    except RuntimeError as error:
        pytest.skip(str(error))
    return lambda array: framework.device_put(array, place)


def on_host(array):
    return array.get() if hasattr(array, "get") else numpy.asarray(array)


def integers(*shape, dtype="float32"):
    return numpy.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(
    ("left", "right"), [((5, 8), (8, 3)), ((8,), (8,)), ((2, 1, 5, 8), (3, 8, 4)), ((0, 8), (8, 3))]
)
def test_the_result_is_of_the_same_kind(convert, left, right):
    a, b = integers(*left), integers(*right)
    first, second = gemm.matmul(convert(a), convert(b)), gemm.matmul(convert(a), convert(b), alpha=2)
    assert type(first) is type(convert(a))
    numpy.testing.assert_array_equal(on_host(first), a @ b, strict=True)
    numpy.testing.assert_array_equal(on_host(second), 2 * (a @ b))


def test_linear(convert):
    x, weight, bias, residual = (integers(*shape, dtype="float16") for shape in ((2, 5, 8), (3, 8), (3,), (1,)))
    result = gemm.linear(convert(x), convert(weight), convert(bias), "relu", convert(residual))
    numpy.testing.assert_array_equal(on_host(result), numpy.maximum(x @ weight.T + bias, 0) + residual, strict=True)


def test_groups(convert):
    a, b, bias = integers(3, 8), integers(2, 8, 4), integers(2, 4)
    ends, gather = convert(numpy.array([1, 3], "int32")), convert(numpy.array([2, 0, 1, 1], "int32"))
    expected = numpy.concatenate([a[2:] @ b[0] + bias[0], a[:2] @ b[1] + bias[1], numpy.zeros((1, 4))])
    found = gemm.grouped_matmul(convert(a), convert(b), ends, gather, bias=convert(bias))
    numpy.testing.assert_array_equal(on_host(found), expected)
    found = gemm.grouped_matmul(convert(b.swapaxes(1, 2).copy()), convert(a.T.copy()), ends, gather, bias=convert(bias))
    numpy.testing.assert_array_equal(on_host(found), expected.T)
    found = gemm.grouped_matmul(convert(a.T.copy()), convert(a), ends)
    numpy.testing.assert_array_equal(on_host(found), [a[:1].T @ a[:1], a[1:].T @ a[1:]])


def test_the_result_has_its_own_dtype(convert):
    a = integers(16, 16, dtype="int8")
    numpy.testing.assert_array_equal(on_host(gemm.matmul(convert(a), convert(a))), a.astype("int32") @ a, strict=True)
    assert gemm.matmul(convert(a), convert(a), out_dtype=numpy.float32).dtype == numpy.float32


def test_a_reversed_input_is_copied(convert):
    a, b = integers(2, 5, 8), integers(8, 3)
    numpy.testing.assert_array_equal(on_host(gemm.matmul(convert(a)[::-1], convert(b)[:, ::-1])), a[::-1] @ b[:, ::-1])


def test_out(convert):
    a, out = convert(integers(4, 4)), convert(integers(4, 4))
    if "jax" in type(a).__module__:
        with pytest.raises(TypeError, match="cannot be written"):
            gemm.matmul(a, a, out=out)
    else:
        gemm.matmul(a, a, out=out[::-1])
        numpy.testing.assert_array_equal(on_host(out)[::-1], on_host(a) @ on_host(a))


def test_cupy_graphs_capture_the_product(gpu):
    cupy = pytest.importorskip("cupy")
    a, b, d = (cupy.array(numpy.ones((64, 64), "float16")) for _ in range(3))
    gemm.matmul(a, b, out=d)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        gemm.matmul(a, b, out=d)
        graph = stream.end_capture()
        a.set(numpy.full((64, 64), 2, "float16"))
        graph.launch(stream)
        assert (d.get() == 128).all()


def test_jax_tracers_are_refused():
    jax = pytest.importorskip("jax")
    square = jax.ShapeDtypeStruct((2, 2), "float32")
    with pytest.raises(TypeError, match="cannot be called under jit"):
        jax.eval_shape(gemm.matmul, square, square)


def test_what_is_no_array_is_refused():
    with pytest.raises(TypeError, match="a list is not an array"):
        gemm.matmul([[1.0]], [[1.0]])


def test_numpy_arrays_are_refused(real_package):
    with pytest.raises(ValueError, match="weight is not on a CUDA GPU"):
        gemm.linear(integers(2, 2), integers(2, 2))
