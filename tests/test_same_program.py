"""The same program gets the same findings, however it is written. FUZZ_ROUNDS=20 tries more seeds."""

import ast
import functools
import json
import os
import random
import subprocess
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
import rewrites
from conftest import TRAINLINT
from snippets import SNIPPETS, without_marks

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
EVERY_PRECISION = ("--precision", "all")
ORIGINALS = [
    replace(snippet, files={name: without_marks(text) for name, text in snippet.files.items()}) for snippet in SNIPPETS
]
REWRITES = [
    rewrites.reformat,
    rewrites.squeeze,
    rewrites.alias_imports,
    rewrites.rename_variables,
    rewrites.extract_temporaries,
    rewrites.extract_helpers,
    rewrites.add_comments,
    rewrites.add_unused_imports,
    rewrites.rename_locals,
    rewrites.rename_classes,
    rewrites.rename_files,
    rewrites.extract_statements,
    rewrites.move_definitions,
    rewrites.inject_attributes,
    rewrites.mix,
]
each_rewrite = pytest.mark.parametrize("rewrite", REWRITES, ids=lambda rewrite: rewrite.__name__)


@functools.cache
def variants(rewrite):
    """(seed, snippet) for each different result. A fixture has its own generator, so a new one changes no other."""
    found = []
    for snippet in ORIGINALS:
        seen = []
        for seed in range(ROUNDS):
            files = rewrite(snippet.files, random.Random(f"{seed} {snippet.folder}"))
            if files not in seen:
                seen.append(files)
                found.append((seed, replace(snippet, files=files)))
    return found


def codes(root, projects, options):
    """The codes found in each project, by seed and folder."""
    for seed, snippet in projects:
        snippet.write(root / str(seed))
    command = [TRAINLINT, "check", "--select=ALL", "--no-cache", "--output-format=json", *options]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    found = defaultdict(Counter)
    for finding in json.loads(done.stdout):
        seed, folder, _ = finding["filename"].split("/", 2)
        found[int(seed), folder][finding["code"]] += 1
    return found


# Known misses. A rewrite may lose these fixtures' findings, and may never gain one.
SPLITTING = (rewrites.extract_statements, rewrites.mix)
LOST_IN_A_HELPER = {
    ("eps-underflow", "spellings"): "the epsilon is a parameter of the helper",
    ("exhausted-parameters", "two groups from one generator"): "the helper returns the generator",
    ("missing-from-optimizer", "a group that is not passed"): "the helper returns the group",
    ("validates-on-train", "the whole of what was split"): "only the helper names the two kinds of data",
    ("half-accumulator", "average"): "the decay is a parameter of the helper",
    ("mask-overflow", "spellings"): "the helper fills its caller's tensor, or returns the constant",
    ("half-positions", "spellings"): "the helper lies in another file than the sines",
}


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    @functools.cache
    def original(options):
        return codes(tmp_path_factory.mktemp("original"), [(0, snippet) for snippet in ORIGINALS], options)

    def compare(rewrite, options):
        root = tmp_path_factory.mktemp(rewrite.__name__)
        rewritten = codes(root, variants(rewrite), options)
        differences = []
        for seed, snippet in variants(rewrite):
            before, after = original(options)[0, snippet.folder], rewritten[seed, snippet.folder]
            if before != after and not (
                after <= before and (snippet.rule, snippet.title) in LOST_IN_A_HELPER and rewrite in SPLITTING
            ):
                lost, gained = sorted((before - after).elements()), sorted((after - before).elements())
                where = f"{seed}/{snippet.folder}"
                differences.append(f"{snippet.rule}.md, {snippet.title}: lost {lost}, gained {gained} in {where}")
        if differences:
            pytest.fail("\n".join([f"{len(differences)} projects under {root} differ:", *differences]), pytrace=False)

    return compare


@each_rewrite
def test_refactoring_keeps_the_findings(compare, rewrite):
    compare(rewrite, EVERY_PRECISION)


def test_refactoring_keeps_the_inferred_precision(compare):
    compare(rewrites.mix, ())


def program(files):
    return {name: ast.dump(ast.parse(text)) for name, text in files.items() if name.endswith(".py")}


@each_rewrite
def test_the_rewrite_changes_several_fixtures(rewrite):
    # Most rewrites reformat as they go, which is no change, unless it is all that they are for.
    read = dict if rewrite in (rewrites.reformat, rewrites.squeeze) else program
    originals = {snippet.folder: snippet.files for snippet in ORIGINALS}
    changed = set()
    for _, snippet in variants(rewrite):
        if read(snippet.files) != read(originals[snippet.folder]):
            changed.add(snippet.folder)
        if len(changed) == 5:
            return
    pytest.fail(f"it changes only {sorted(changed)}")
