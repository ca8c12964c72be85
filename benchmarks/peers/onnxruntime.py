"""ONNX Runtime after its transformer optimiser. Its int8 is dynamic, with a scale for each channel."""

from benchmarks import store
from benchmarks.machine import threads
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
    from onnxruntime.transformers.optimizer import optimize_model

    from benchmarks.peers.tracing import Traced, example

    traced, inputs, plain = Traced(job, "eager"), example(), str(folder / "fp32.onnx")  # the form that it can fuse
    axes = {name: {0: "texts", 1: "tokens"} for name in inputs}
    torch.onnx.export(traced, (*inputs.values(),), plain, input_names=[*inputs], dynamic_axes=axes, dynamo=False)
    config = traced.network.config
    optimised = optimize_model(plain, "bert", config.num_attention_heads, config.hidden_size)
    if (fused := optimised.get_fused_operator_statistics())["Attention"] != config.num_hidden_layers:
        raise RuntimeError(f"ONNX Runtime would not be at its best, since attention was not fused: {fused}")
    optimised.save_model_to_file(plain)
    options = {"per_channel": True, "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}
    quantize_dynamic(plain, folder / "int8.onnx", ["MatMul", "Attention"], **options)
