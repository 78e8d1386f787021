import pytest
import torch

from lirpg.meta import Adam, State
from tests.tools import program_of


def traced(function, *shapes):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64) for shape in shapes]
    program, graph, _ = program_of(function, *inputs, compiled=False)
    torch.testing.assert_close(program(*inputs), function(*inputs))
    return graph.code


def test_a_value_is_computed_once_even_beside_the_gradient_of_a_clamp():
    def twice(x):
        x = x.requires_grad_()
        return torch.autograd.grad((x.sin() + x.sin()).clamp(-1, 1).sum(), x)

    assert traced(twice, (5,)).count("aten.sin") == 1


def test_a_product_is_narrowed_only_if_its_other_columns_are_unused():
    def columns(a, b):
        return ((a @ b)[:, 1:5:2],)

    def rows(a, b):
        return ((a @ b)[1:],)

    def both(a, b):
        product = a @ b
        return product[:, 1:], product

    for function in (columns, rows, both):
        code = traced(function, (2, 3), (3, 6))
        assert (code.index("aten.slice") < code.index("aten.mm")) == (function is columns)


def test_adams_correction_is_stored_and_unchanged():
    def step(grad, params):
        moments = params.new_zeros(()), params.sin(), params.square()
        return (Adam(0.1).apply(grad, State(params, moments)).params,)

    assert "as_strided" in traced(step, (1000,), (1000,))


@pytest.mark.usefixtures("quick_build")
def test_a_compiled_scalar_that_is_a_view_keeps_its_place():
    def mix(weights, x):
        a, b, c = weights.sigmoid(), weights + 1, weights.softmax(0)
        return a[1] * x, b[2] * x.sin(), c[1] * x.cos()

    arguments = torch.tensor([-2.0, 0.0, 2.0]), torch.linspace(0, 1, 1000)
    program, *_ = program_of(mix, *arguments, compiled=True)
    torch.testing.assert_close(program(*arguments), mix(*arguments))
