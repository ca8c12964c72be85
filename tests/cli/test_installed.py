import subprocess
import tomllib
from pathlib import Path


def test_the_version_is_the_projects(polyseme):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert polyseme("--version")[:2] == (0, project["version"] + "\n")


def test_bash_completes_commands_flags_and_values(polyseme, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert polyseme("--install-completion", "--shell", "bash")[0] == 0

    def completions(line):
        script = f"""source ~/.bashrc; COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}; COMP_LINE='{line}'
            $(complete -p polyseme | sed 's/.*-F //'); echo "${{COMPREPLY[@]}}" """
        return subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert completions("polyseme fin") == ["finetune"]
    assert completions("polyseme finetune --epo") == ["--epochs"]
    assert completions("polyseme predict --precision b") == ["bf16"]
