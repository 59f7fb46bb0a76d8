"""A file cannot be read or parsed, so nothing in it was checked.

The message names the cause: a syntax error, an encoding, a permission, or a limit of size or
nesting. The other files are still linted. This rule is on whatever `--select` says; only an
explicit `--ignore` turns it off.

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

from trainlint.rule import Rule

# The engine reports this itself, as a rule needs a file that parses.
check = Rule(lambda _: (), "error", default=True)
