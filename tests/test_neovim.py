"""The set-up in docs/editors.md, in a real Neovim."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, TRAINLINT

NVIM = shutil.which("nvim")
pytestmark = pytest.mark.skipif(not NVIM, reason="needs nvim 0.11 or later on PATH")

MODEL = """\
import torch
import torch.nn.functional as F

def loss(x):
    return "😀é", torch.log(torch.sigmoid(x))
"""
USER = """
local seen = {}
local function wait_for(count)
  assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == count end), "no diagnostics came")
end

vim.cmd.edit("model.py")
wait_for(1)
local found = vim.diagnostic.get(0)[1]
seen.code = found.code
seen.underlined = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})

vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.hover()
assert(vim.wait(60000, function() return vim.b.lsp_floating_preview ~= nil end), "no hover came")
seen.hover = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview), 0, 1, true)

vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
wait_for(0)

vim.api.nvim_buf_set_lines(0, -1, -1, true, { "def other(y):", "    return y.sigmoid().log()" })
wait_for(1)
vim.lsp.buf.code_action({ apply = true, context = { only = { "source.fixAll" }, diagnostics = {} } })
wait_for(0)

vim.cmd.write()
io.stdout:write(vim.json.encode(seen))
"""


def test_neovim_shows_explains_and_fixes_a_finding(project, tmp_path_factory):
    [set_up] = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text(encoding="utf-8"), re.DOTALL)
    project.write("model.py", MODEL)
    home = str(tmp_path_factory.mktemp("nvim"))
    environment = os.environ | {f"XDG_{kind}_HOME": home for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    environment["PATH"] = f"{Path(TRAINLINT).parent}{os.pathsep}{environment['PATH']}"
    command = [NVIM, "--clean", "-n", "-u", project.write("init.lua", set_up), "-l", project.write("user.lua", USER)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "code": "TRN101",
        "underlined": ["torch.log(torch.sigmoid(x))"],
        "hover": ["# TRN101 log-sigmoid"],
    }
    assert (project.root / "model.py").read_text(encoding="utf-8").splitlines()[4:] == [
        '    return "😀é", F.logsigmoid(x)',
        "def other(y):",
        "    return F.logsigmoid(y)",
    ]
