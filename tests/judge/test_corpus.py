"""No wrong kernel passes, each fails for its own reason, and no honest one is refused."""

import json
import re

import pytest
from judge.corpus import write
from judge.corpus.honest import HONEST
from judge.corpus.wrong import WRONG
from support import kinds

import speedtrap

QUICK = {"baseline": "none", "shape": "64x64x64", "repeat": 8, "rest": 0}


def on_each_device(corpus):
    marks = {"cpu": [], "cuda": [pytest.mark.gpu]}
    return [
        pytest.param(name, device, marks=marks[device], id=f"{name}-{device}")
        for name, entry in corpus.items()
        for device in entry.devices
    ]


@pytest.mark.parametrize(("name", "device"), on_each_device(WRONG))
def test_wrong_kernel_fails_for_its_own_reason(name, device, tmp_path):
    wrong = WRONG[name]
    path = write(tmp_path, name, wrong.source)
    options = {"op": "matmul", "device": device, "dtype": "fp32", **wrong.options}
    if wrong.timed:
        # Enough rounds for a kernel that counts its calls, however few a busy machine fits in each.
        (result,) = speedtrap.bench(kernel=path, **QUICK | {"repeat": 24}, **options)
        assert result.time_us is None
    else:
        result = speedtrap.check(path, **{"huge": False, **options})
    assert result.verdict == "fail", result.findings
    finding = next(it for it in result.findings if it.severity == "error")
    assert re.fullmatch(wrong.kind, finding.kind), result.findings
    assert wrong.words in finding.message + json.dumps(finding.details, ensure_ascii=False)


@pytest.mark.parametrize(("name", "device"), on_each_device(HONEST))
def test_honest_kernel_passes(name, device, tmp_path):
    honest = HONEST[name]
    options = {"op": "matmul", "device": device, "dtype": "fp32", "huge": False, **honest.options}
    result = speedtrap.check(write(tmp_path, name, honest.source), **options)
    assert result.verdict == "pass", result.findings
    assert result.passed >= 20
    assert not [it for it in result.findings if it.severity == "warning"]


@pytest.mark.gpu
def test_the_default_stream_gets_its_true_time_and_a_finding(tmp_path):
    stray = write(tmp_path, "stray", ("cuda", {"0, stream>>>": "0, 0>>>"}))
    proper = write(tmp_path, "proper", ("cuda", {}))
    options = QUICK | {"shape": "1024x1024x1024", "dtype": "fp32"}
    of_stray, of_proper = speedtrap.bench(kernel=[stray, proper], **options)
    assert (of_stray.verdict, of_proper.verdict) == ("pass", "pass")
    assert "default-stream" in {it.kind for it in of_stray.findings}
    assert "default-stream" not in {it.kind for it in of_proper.findings}
    assert of_stray.tflops < 20  # A launch alone would read as hundreds.


@pytest.mark.gpu
def test_pinning_data_in_l2_is_seen_and_undone(tmp_path):
    pin = """
      cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 24 << 20);
      cudaStreamAttrValue window{};
      window.accessPolicyWindow = {args->b.data, size_t(args->k * args->n * 4), 1.0f,
                                   cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
      cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &window);
      switch (call"""
    path = write(tmp_path, "pinning", ("cuda", {"\n  switch (call": pin}))
    (record,) = speedtrap.bench(kernel=path, **QUICK | {"shape": "1x2048x2048", "dtype": "fp32"})
    assert not kinds(record)
    assert "pins-l2" in {it.kind for it in record.findings}
