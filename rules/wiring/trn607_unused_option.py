"""A training option is parsed and never read, so setting it changes nothing.

A sweep over `--weight_decay` then trains the same model each time. Only options whose names speak of training are
reported, and none once the options reach a library, `**vars(args)` or `getattr` with a computed name.

The rule is opt-in, as it has to search the whole project for each option, and as most such options are leftovers that
nobody sets.

## Bad

```python
import argparse
import torch

def main(model, loss):
    parser = argparse.ArgumentParser()
    parser.add_argument("--weight_decay", type=float, default=0.1)
    args = parser.parse_args()
    optimizer = torch.optim.AdamW(model.parameters())
    loss(model).backward()
    optimizer.step()

if __name__ == "__main__":
    main(*build())
```

## Good

```python
import argparse
import torch

def main(model, loss):
    parser = argparse.ArgumentParser()
    parser.add_argument("--weight_decay", type=float, default=0.1)
    args = parser.parse_args()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=args.weight_decay)
    loss(model).backward()
    optimizer.step()

if __name__ == "__main__":
    main(*build())
```
"""

from collections.abc import Iterator

from trainlint.api import File, Report, flags_for, may_be_read, may_train, names, option_of, rule, scripts_with


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    for option in filter(None, map(option_of, file.calls("add_argument") if not file.module.is_test else ())):
        scripts = scripts_with(option) if names.TRAINING_OPTION.search(option.name) else []
        if any(map(may_train, scripts)) and not may_be_read(option, scripts):
            given = [each for script in scripts for each in flags_for(script, option.name)]
            yield Report(
                option.call,
                f"nothing reads `{option.flag}`, so setting it changes nothing; use it or remove it",
                related=[(each.span, "it is set here") for each in given[:3]],
            )
