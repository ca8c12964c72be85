"""ONNX Runtime after its transformer optimiser. Its int8 is dynamic, with a scale for each channel."""

from benchmarks import store
from benchmarks.machine import has_vnni, threads
from benchmarks.peers.batching import batched, on_arrays
from benchmarks.peers.tuning import at_best, in_streams


def export(job, precision):
    return store.folder(f"onnxruntime/{job.verb}/{job.name}", _convert, job) / f"{precision}.onnx"


def entry(job, precision):
    import onnxruntime

    def load(streams):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads() // streams
        session = onnxruntime.InferenceSession(export(job, precision), options, ["CPUExecutionProvider"])
        return batched(job, on_arrays(job, lambda inputs: session.run(None, inputs)[0]), streams)

    return at_best(f"onnxruntime {precision}", job, in_streams(job, load))


def _convert(folder, job):
    import onnx
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    from benchmarks.peers.tracing import Traced, exported

    program, plain = torch.onnx.export(exported(Traced(job)), verbose=False), str(folder / "fp32.onnx")
    if not (fused := optimize_for_ort(program.model)[1])["attention"]:
        raise RuntimeError(f"ONNX Runtime would not be at its best, since attention was not fused: {fused}")
    program.save(plain, external_data=False)
    options = {"per_channel": True, "reduce_range": not has_vnni()}
    options["extra_options"] = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(plain, folder / "int8.onnx", ["MatMul", "Attention"], **options)
