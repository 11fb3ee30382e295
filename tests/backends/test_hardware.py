import pytest
import torch

from evenhand._backends import hardware


@pytest.fixture
def processor(monkeypatch):
    found = {"cpu_name": "AMD EPYC", "avx512_f": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: found)
    hardware._onednn_is_quicker.cache_clear()
    yield found
    hardware._onednn_is_quicker.cache_clear()


@pytest.mark.parametrize("other", [{"avx512_f": False}, {"cpu_name": "Intel Xeon"}])
def test_only_an_amd_processor_with_avx512_changes_the_kernels(processor, other):
    processor.update(other)
    with hardware.exact_float32():
        assert torch.backends.mkldnn.matmul.fp32_precision == "ieee"


@pytest.mark.parametrize("unit", ["avx512_bf16", "amx_bf16"])
def test_the_precision_follows_from_the_devices_units(processor, unit):
    assert not hardware.prefers_bf16(torch.device("cpu"))
    processor[unit] = True
    assert hardware.prefers_bf16(torch.device("cpu"))
    assert not hardware.prefers_bf16(torch.device("mps"))


@pytest.mark.usefixtures("processor")
def test_scoring_keeps_float32s_accuracy_even_where_the_other_library_is_quicker():
    left, right = torch.randn(2, 300, 300, generator=torch.Generator().manual_seed(1))
    with hardware.exact_float32():
        product = left @ right
    # Rounding the factors to bfloat16 errs by about 0.1 here.
    torch.testing.assert_close(product.double(), left.double() @ right.double(), rtol=0, atol=1e-3)


@pytest.mark.usefixtures("processor")
@pytest.mark.parametrize(
    "kernels",
    [
        hardware.exact_float32,
        lambda: hardware.training_kernels(torch.device("cpu")),
        lambda: hardware.training_kernels(torch.device("cpu"), bf16=True),
    ],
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
