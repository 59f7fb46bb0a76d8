"""An option has `type=bool`, so `--flag False` switches it on.

argparse calls `bool` on the text, and every text but the empty one is true. Use
`action=argparse.BooleanOptionalAction`, which gives `--flag` and `--no-flag`. The fix keeps `--flag False` working
instead, so that no launch script breaks.

Where a launch script of the project passes a false value, the finding is an error. A `bool` field of a dataclass that
`HfArgumentParser` reads is parsed correctly. Scripts that train nothing are not reported.

## Bad

```python
import argparse

def main(model, loss):
    parser = argparse.ArgumentParser()
    parser.add_argument("--freeze", type=bool, default=True)
    model.requires_grad_(not parser.parse_args().freeze)
    loss(model).backward()

if __name__ == "__main__":
    main(*build())
```

## Good

```python
import argparse

def main(model, loss):
    parser = argparse.ArgumentParser()
    parser.add_argument("--freeze", action=argparse.BooleanOptionalAction, default=True)
    model.requires_grad_(not parser.parse_args().freeze)
    loss(model).backward()

if __name__ == "__main__":
    main(*build())
```
"""

from collections.abc import Iterator

from trainlint.api import (
    File,
    ParsesAsTrue,
    Report,
    Rewrite,
    api,
    flags_for,
    may_train,
    option_of,
    rule,
    scripts_with,
)

FALSE = ("false", "0", "no", "none")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    calls = file.calls("add_argument", where=lambda site: "type" in site.keywords, beside=["bool"])
    for call in calls if not file.module.is_test else ():
        kind = call.keywords.get("type")
        if not kind or api(kind) != "builtins.bool" or "action" in call.keywords or not (option := option_of(call)):
            continue
        if not (scripts := [each for each in scripts_with(option) if may_train(each)]):
            continue
        given = (each for script in scripts for each in flags_for(script, option.flag.lstrip("-").replace("-", "_")))
        false = [each for each in given if str(each.value).lower() in FALSE]
        rewrite = Rewrite(call)
        rewrite.wrap(kind, "lambda text: ", '(text.lower() not in ("", "0", "false", "no"))', atom=True)
        yield Report(
            call,
            f"`{option.flag} False` gives True, as does every text but the empty one; "
            "use action=argparse.BooleanOptionalAction",
            related=[(each.span, "this switches it on") for each in false[:3]],
            fix=rewrite.fix("Parse the text"),
            claim=ParsesAsTrue(call, option.flag),
            severity="error" if false else None,
        )
