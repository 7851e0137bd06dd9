import json

import pytest

import tensormill
from tensormill import cli


@pytest.fixture
def draft(tmp_path, capsys):
    """Run `init` into tmp_path / "c.json". Returns the spec and what was printed, or with `expect` the error."""

    def run(store, *flags, expect=0):
        arguments = ["init", "episodes", store, "--out", tmp_path / "c.json", "--overwrite", *flags]
        code, said = cli.run(list(map(str, arguments))), capsys.readouterr()
        assert code == expect, said.err
        return said.err if code else (json.loads((tmp_path / "c.json").read_text()), said.out)

    return run


@pytest.fixture
def built(quick, tmp_path):
    """Build a store with a spec, or with the one that was last drafted, and open the dataset."""

    def run(store, spec=None, **settings):
        if spec is not None:
            (tmp_path / "c.json").write_text(json.dumps(spec))
        run.summary = quick("episodes", store=store, channels=tmp_path / "c.json", **{"export": "none", **settings})
        assert run.summary.items.failed == 0
        return tensormill.open_dataset(settings.get("out_dir", tmp_path / "out"))

    return run
