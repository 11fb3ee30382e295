import pytest
import torch

from evenhand._models import hardware


@pytest.fixture
def onednn_timed_as_quicker(monkeypatch):
    def rate(*_):
        return 2.0 if torch.backends.mkldnn.matmul.fp32_precision == "bf16" else 1.0

    monkeypatch.setattr(hardware, "matmul_rate", rate)
    hardware._onednn_is_quicker.cache_clear()
    yield
    hardware._onednn_is_quicker.cache_clear()


@pytest.mark.usefixtures("onednn_timed_as_quicker")
def test_scoring_keeps_float32s_accuracy_even_where_the_other_library_is_quicker():
    left, right = torch.randn(2, 300, 300, generator=torch.Generator().manual_seed(1))
    with hardware.exact_float32():
        product = left @ right
    # Rounding the factors to bfloat16 errs by about 0.1 here.
    torch.testing.assert_close(product.double(), left.double() @ right.double(), rtol=0, atol=1e-3)


@pytest.mark.usefixtures("onednn_timed_as_quicker")
@pytest.mark.parametrize(
    "kernels", [hardware.exact_float32, lambda: hardware.training_kernels(torch.device("cpu"))]
)
def test_the_callers_kernels_come_back_after_a_failure(kernels):
    def chosen():
        backends = torch.backends
        matmuls = backends.mkldnn.matmul, backends.cuda.matmul
        return *(each.fp32_precision for each in matmuls), backends.cuda.flash_sdp_enabled()

    before = chosen()
    with pytest.raises(ZeroDivisionError), kernels():
        _ = 1 / 0
    assert chosen() == before
