"""A file, or a cell of a notebook, could not be checked.

The message names the cause: a syntax error, an encoding, a permission, a limit of size or
nesting, or an internal error. The other files and cells are still linted. This rule is on
whatever `--select` says. An explicit `--ignore` turns it off, except for internal errors.

## Bad

```python
def loss(logits, labels:
    return logits - labels
```

## Good

```python
def loss(logits, labels):
    return logits - labels
```
"""

from trainlint.api import Rule

# The engine reports this itself, as a rule needs a file that parses.
check = Rule(lambda _: (), "error", default=True)
