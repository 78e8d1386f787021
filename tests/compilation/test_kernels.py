import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lirpg.compilation import kernels
from tests.tools import program_of


def test_tanh_is_right_to_a_few_roundings_everywhere():
    x = torch.cat([torch.linspace(0, 12, 100_000), torch.logspace(-30, 38, 1000)])
    x = torch.cat([x, -x, torch.tensor([torch.inf, -torch.inf, torch.nan])])
    value = kernels.tanh(x)
    torch.testing.assert_close(value.double(), x.double().tanh(), rtol=6e-7, atol=0, equal_nan=True)
    assert value[:-1].abs().max() <= 1 and not torch.equal(value[:-1], x[:-1].tanh())
    assert torch.equal(kernels.tanh(x.double()[:-1]), x.double()[:-1].tanh())


SIZES = st.sampled_from([1, 3, 16, 200])


@given(st.sampled_from([(), (2,)]), SIZES, SIZES, SIZES, st.tuples(st.booleans(), st.booleans()))
def test_a_product_of_any_shape_and_layout_is_torchs(agents, rows, inner, columns, flipped):
    left, right = (
        torch.randn(*agents, *shape[:: -1 if flip else 1], dtype=torch.float64)
        for shape, flip in zip([(rows, inner), (inner, columns)], flipped, strict=True)
    )
    left, right = (x.mT if flip else x for x, flip in zip((left, right), flipped, strict=True))
    torch.testing.assert_close(kernels.product(left, right), left @ right)


@pytest.mark.parametrize("use", ["view", "write", "strides"])
@pytest.mark.usefixtures("quick_build")
def test_a_compiled_view_of_a_narrow_product_is_the_eager_one(use):
    def head(x, weight, bias):
        out = torch.nn.functional.linear(x.tanh(), weight, bias)
        flat = out.as_strided((200, 3), (2, 1)) if use == "strides" else out.view(-1)
        if use == "write":
            flat.mul_(2)
        return out + out.new_tensor([1.0, 2.0]), flat + 1

    arguments = torch.randn(256, 32), torch.randn(2, 32), torch.randn(2)
    program, *_ = program_of(head, *arguments, compiled=True)
    torch.testing.assert_close(program(*arguments), head(*arguments))


def test_compiled_small_products_are_those_of_float64():
    def products(*matrices):
        return tuple(map(torch.matmul, matrices[::2], matrices[1::2]))

    # Rows that fill no block, sums of several stretches, a strided left side, and a weight.
    pairs = [
        (torch.randn(2, 203, 40), torch.randn(2, 40, 64)),
        (torch.randn(2, 300, 3).mT, torch.randn(2, 300, 32)),
        (torch.randn(2, 131, 64), torch.randn(2, 32, 64).mT),
        (torch.randn(3, 37, 65), torch.randn(3, 65, 96)),
    ]
    matrices = [matrix for pair in pairs for matrix in pair]
    program, *_ = program_of(products, *matrices, compiled=True)
    for found, (left, right) in zip(program(*matrices), pairs, strict=True):
        torch.testing.assert_close(
            found.double(), left.double() @ right.double(), atol=1e-4, rtol=0
        )
