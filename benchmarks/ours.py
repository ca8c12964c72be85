"""Polyseme's side of a job."""

_READ = {  # what is compared of each prediction
    "rank": lambda each: each.score,
    "tag": lambda each: [(span.start, span.end, span.label) for span in each.spans],
    "answer": lambda each: each.text,
    "fill": lambda each: each.candidates[0].token.strip(),
    "zero-shot": lambda each: each.label,
}


def entry(job, precision):
    return job.entry(caller(job, precision))


def output(job, precision):
    return job.run(caller(job, precision))


def caller(job, precision):
    import polyseme

    model = polyseme.load(job.model, device=job.device, precision=precision)
    match job.verb:
        case "embed":
            return model.embed
        case "generate":
            options = {"min_new_tokens": job.new_tokens, "max_new_tokens": job.new_tokens, "beams": job.beams}
            return lambda texts: model.generate(texts, **options)
        case "logprob":
            return lambda texts: [(float(each), each.tokens) for each in model.logprob(texts)]
        case "evaluate":
            return lambda texts: model.evaluate([{"text": text, "label": job.labels[text]} for text in texts])
    labels, options = model.labels, {"classes": list(job.classes)} if job.classes else {}
    read = _READ.get(job.verb, lambda each: labels.index(each.label))
    return lambda texts: [read(each) for each in model.predict(texts, **options)]
