from polyseme.data.inputs import stream_inputs, united


def read_inputs(*arguments, **options):
    return united(stream_inputs(*arguments, **options))
