"""sentence-transformers, which sorts by length itself."""

from benchmarks.peers.tuning import at_best


def entry(job, precision):
    from sentence_transformers import SentenceTransformer

    from benchmarks.peers.transformers import DTYPES

    network = SentenceTransformer(job.model, device=job.device, model_kwargs={"dtype": DTYPES[precision]})
    network.max_seq_length = 512  # so that it reads every token, as the others do

    def call(texts, size):
        return network.encode(texts, batch_size=size, show_progress_bar=False)

    return at_best(f"sentence-transformers {precision}", job, {"": lambda: call})
