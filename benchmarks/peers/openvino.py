"""OpenVINO. Its int8 is NNCF's static quantisation in transformer mode, calibrated on the texts that are timed."""

import threading
from functools import partial

from benchmarks import store
from benchmarks.machine import threads
from benchmarks.peers.batching import batched, on_arrays, padded
from benchmarks.peers.tuning import at_best, in_streams

CALIBRATION_TEXTS = 128


def export(job, precision):
    plain = store.folder(f"openvino/{job.verb}/{job.name}", _convert, job) / "model.xml"
    if precision != "int8":
        return plain
    return store.folder(f"openvino-int8/{job.verb}/{job.name}", _quantise, job, plain) / "model.xml"


def entry(job, precision):
    import openvino

    core, file = openvino.Core(), export(job, precision)
    floats = {"fp32": ["f32"], "bf16": ["bf16"], "int8": ["f32"]}[precision]  # what is not int8 runs in these
    if precision == "int8" and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        floats.append("bf16")

    def load(kind, streams):
        hint = "THROUGHPUT" if streams > 1 else "LATENCY"
        config = {"PERFORMANCE_HINT": hint, "NUM_STREAMS": streams, "INFERENCE_PRECISION_HINT": kind}
        config |= {"INFERENCE_NUM_THREADS": threads(), "ENABLE_HYPER_THREADING": True}
        compiled, own = core.compile_model(file, "CPU", config), threading.local()

        def infer(inputs):
            if not hasattr(own, "request"):
                own.request = compiled.create_infer_request()
            return own.request.infer(inputs, share_inputs=True, share_outputs=True)[0]

        return batched(job, on_arrays(job, infer), streams)

    ways = {}
    for kind in floats:
        ways |= in_streams(job, partial(load, kind), f"with {kind}" if precision == "int8" else "")
    return at_best(f"openvino {precision}", job, ways)


def _convert(folder, job):
    import openvino

    from benchmarks.peers.tracing import Traced, exported

    model = openvino.convert_model(exported(Traced(job)))
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)


def _quantise(folder, job, plain):
    import nncf
    import openvino

    samples = [padded([each.ids]) for each in job.encode(job.texts[:CALIBRATION_TEXTS])]
    options = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(samples)}
    model = nncf.quantize(openvino.Core().read_model(plain), nncf.Dataset(samples), **options)
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)
