"""Findings that rest on a configuration file or a launch script."""

import pytest
from lsp_client import Client, places

TRAIN = """\
    from transformers import HfArgumentParser, Trainer, TrainingArguments

    if __name__ == "__main__":
        (settings,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
        Trainer(args=settings).train()
    """
CONSTANT = '{\n\t"scheduler": {\n\t\t"type": "WarmupLR"\n\t}\n}\n'
LAUNCH = 'CONFIG=configs/zero.json\ntorchrun train.py \\\n  --deepspeed "${CONFIG}" \\\n  --lr_scheduler_type cosine\n'
FOUND = [("train.py", 5, "TRN513")]


def lay_out(project, launch=LAUNCH, config=CONSTANT):
    project.write("scripts/run.sh", launch.encode())
    project.write("configs/zero.json", config if isinstance(config, bytes) else config.encode())
    return project.write("train.py", TRAIN)


def related(finding):
    return [(each["filename"], *each["location"].values()) for each in finding["related"]]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_finding_points_into_both_files(project, ending):
    lay_out(project, LAUNCH.replace("\n", ending), "\ufeff" + CONSTANT.replace("\n", ending))
    [finding] = project.findings()
    assert related(finding) == [("scripts/run.sh", 4, 3), ("configs/zero.json", 3, 3)]
    assert '"type": "WarmupLR"' in project.run().out


@pytest.mark.parametrize("output", ["sarif", "github", "gitlab", "concise"])
def test_every_format_takes_such_a_finding(project, output):
    lay_out(project)
    done = project.run("--output-format", output)
    assert (done.status, "WarmupLR" in done.out) == (1, True)


def test_an_accelerate_configuration_leads_to_deepspeeds(project):
    project.write("accelerate.yaml", "deepspeed_config:\n  deepspeed_config_file: configs/zero.json\n")
    lay_out(project, "accelerate launch --config_file accelerate.yaml -m train --lr_scheduler_type=cosine\n")
    assert project.places() == FOUND


@pytest.mark.parametrize(
    "launch",
    [
        LAUNCH.replace("train.py", "other.py"),
        LAUNCH.replace("\\\n  --lr", "\npython train.py --lr"),
        LAUNCH.replace("cosine", "$SCHEDULE"),
        "".join(f"# {line}\n" for line in LAUNCH.splitlines()),
    ],
    ids=["another script", "another command", "a value from outside", "commented out"],
)
def test_flags_count_only_together(project, launch):
    lay_out(project, launch)
    assert project.places() == []


@pytest.mark.parametrize("named", ["configs/zero.json", "scripts/run.sh"])
def test_a_named_configuration_stands_for_the_code_that_it_bears_on(project, named):
    lay_out(project)
    project.write("unrelated.py", "def f(x):\n    return x.sigmoid().log()\n")
    assert project.places(named) == FOUND


def test_an_edit_refreshes_the_cache(project):
    lay_out(project)
    assert project.places() == FOUND
    lay_out(project, config="{}")
    assert project.places() == []
    lay_out(project, LAUNCH.replace("cosine", "constant"))
    assert project.places() == []
    lay_out(project)
    assert project.places() == FOUND


def test_an_edit_refreshes_the_editor(project):
    with Client() as client:
        uri = client.open(lay_out(project, config="{}"))
        assert client.pushed(uri) == []
        client.changed_on_disk(project.write("configs/zero.json", CONSTANT))
        assert places(client.pushed(uri)) == [("TRN513", 4)]


ALIASES = "a0: &a0 [scheduler]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    "config",
    [
        b'{"scheduler": ' + b"[" * 90_000,
        CONSTANT.encode() + b" " * 200_000,
        b'{"scheduler": \xff\xfe\x00',
        ALIASES.encode(),
        b"scheduler: !!python/object/apply:os.mkdir [made]",
        b"? [scheduler]\n: {? {a: b}: c}",
    ],
    ids=["deep", "large", "binary", "aliases", "a tag", "odd keys"],
)
def test_a_configuration_that_cannot_be_read_is_unknown(project, config):
    lay_out(project, config=config)
    assert (project.run().status, (project.root / "made").exists()) == (0, False)


def test_a_launch_script_survives_its_oddities(project):
    lay_out(project, "A=xx\n" + "A=$A$A\n" * 200 + "echo it's\n\n\n" + LAUNCH)
    assert related(project.findings()[0])[0] == ("scripts/run.sh", 208, 3)


def test_a_false_flag_in_a_launch_script_is_an_error(project):
    project.write("run.sh", "python train.py --use-amp False\n")
    project.write(
        "train.py",
        """\
        import argparse

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--use-amp", type=bool)
            loss(parser.parse_args()).backward()
        """,
    )
    [finding] = project.findings("--select", "TRN608")
    assert (finding["severity"], related(finding)) == ("error", [("run.sh", 1, 17)])
