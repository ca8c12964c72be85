#!/usr/bin/env bash
# Installs a wheel of the working tree, and the last commit by its git URL, each into an empty environment outside the
# checkout. Each then runs the README's first commands from a read-only folder.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/../.." && pwd)"
here="$checkout/tests/install" dev="$checkout/.venv/bin"
scratch="$(mktemp -d)"
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH XDG_CACHE_HOME NUMBA_CACHE_DIR POLYSEME_CACHE
export HF_HOME="${HF_HOME:-$HOME/.cache/huggingface}" OMP_NUM_THREADS=1

fail() {
    echo "$*" >&2
    exit 1
}

# Runs a command in the current folder's environment and home. Root gives up its right to ignore permissions.
as_user() {
    local limited=()
    ((EUID)) || limited=(setpriv --bounding-set=-dac_override --inh-caps=-dac_override)
    HOME="$PWD/home" PATH="$PWD/env/bin:$PATH" "${limited[@]}" "$@"
}

install() {
    mkdir home work
    cp "$checkout"/examples/*.csv work
    "$dev/python" -m venv --without-pip env
    echo "$scratch/torch" > "$(echo env/lib/python*/site-packages)/torch.pth"
    "$dev/pip" --python env install --quiet --no-compile "$1"
    if "$dev/pip" --python env freeze | grep -E '^(transformers|onnx|scikit|pandas|pytest|h5py|pyarrow|fastapi)'; then
        fail "The base install holds those."
    fi
    chmod -R a-w env
    ! as_user touch env/written 2> /dev/null || fail "The install folder can be written."
}

main_job() {
    as_user polyseme finetune work/reviews.csv --out work/sentiment --epochs 0.2
    as_user polyseme predict work/sentiment work/new.csv --out work/labelled.csv
    grep -q 'delicious.",positive' work/labelled.csv && grep -q 'second day.,negative' work/labelled.csv ||
        fail "Wrong labels: $(cat work/labelled.csv)"
}

from_wheel() {
    "$dev/pip" wheel --quiet --no-deps "$checkout"
    install polyseme-*.whl
    git -C "$checkout/src" ls-files | (cd env/lib/python*/site-packages && xargs ls) > /dev/null  # templates and all
    chmod a-w home
    main_job
}

from_git() {
    install "git+file://$checkout"
    main_job
    [[ -n "$(find home -name '*.nbc')" ]] || fail "The compiled kernels were not kept."
    as_user polyseme evaluate work/sentiment work/test.csv --report work/report.html
    [[ "$(as_user polyseme predict work/sentiment work/new.csv --out work/a.parquet 2>&1)" == *'pip install "pyarrow'* ]] ||
        fail "A missing extra gave no install command."
    cp "$here/typed_script.py" work
    "$dev/mypy" --strict --python-executable env/bin/python work/typed_script.py
}

mkdir torch
"$dev/python" "$here/link_torch.py" torch
declare -A running
for way in from_wheel from_git; do
    (mkdir "$way"; cd "$way"; "$way") > "$way.log" 2>&1 &
    running[$way]=$!
done
status=0
for way in "${!running[@]}"; do
    if wait "${running[$way]}"; then
        echo "$way: passed"
    else
        status=1
        cat "$way.log"
        echo "$way: failed"
    fi
done
exit "$status"
