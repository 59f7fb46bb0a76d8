"""A signal never ends trainlint before the job, and reaches the job once."""

import os
import signal
import sys

import psutil
import pytest
from trace_scripts import PYTHON, install, lines_of, running, trace, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and real-time signals")


def job_pid():
    wait_until(lambda: lines_of("pid"))
    return int(lines_of("pid")[0])


def noted_up_to_a_marker(process):
    """A copy of an earlier signal would be passed on no later than the marker."""
    process.send_signal(signal.SIGRTMAX)
    wait_until(lambda: str(int(signal.SIGRTMAX)) in lines_of("signals"))
    return sorted(int(line) for line in lines_of("signals") if int(line) != signal.SIGRTMAX)


def finish(project, process):
    project.write("end", "")
    return process.communicate(timeout=120)[0]


def test_every_fatal_signal_is_passed_on_and_trainlint_waits(project):
    install(project, "notes_signals")
    names = "HUP", "QUIT", "ABRT", "USR1", "SEGV", "USR2", "ALRM", "TERM", "XCPU", "VTALRM", "PROF", "RTMIN"
    numbers = sorted(getattr(signal, f"SIG{name}") for name in names)
    with running("--twice", "--", *PYTHON) as process:
        job_pid()
        for number in (*numbers, signal.SIGPIPE):
            process.send_signal(number)
        wait_until(lambda: len(lines_of("signals")) == len(numbers))
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: len(lines_of("signals")) > len(numbers))
        assert noted_up_to_a_marker(process) == sorted([*numbers, signal.SIGTERM])
        report = finish(project, process)
    assert report.count("saved") == 1
    assert "No comparison: the first run got a signal" in report
    assert process.returncode == 2


@pytest.mark.parametrize("receivers", ["group", "every process", "trainlint and the job"])
def test_a_signal_that_the_job_has_already_is_not_passed_on(project, receivers):
    install(project, "notes_signals")
    with running("--", *PYTHON) as process:
        job = job_pid()
        noted_up_to_a_marker(process)
        project.write("signals", "")
        process.send_signal(signal.SIGSTOP)  # However slow this test is, they come together for trainlint.
        if receivers == "group":
            os.killpg(process.pid, signal.SIGUSR1)
        else:
            others = [each.pid for each in psutil.Process(process.pid).children()] * (receivers == "every process")
            for pid in {process.pid, job, *others}:
                os.kill(pid, signal.SIGUSR1)
        wait_until(lambda: lines_of("signals"))
        process.send_signal(signal.SIGCONT)
        assert noted_up_to_a_marker(process) == [signal.SIGUSR1]


def test_a_shell_that_forwards_a_groups_signal_gets_it_once(project):
    script = "trap 'echo 10 >> signals' USR1; trap 'echo 64 >> signals' 64; echo $$ > pid; while :; do :; done"
    with running("--", "sh", "-c", script) as process:
        job_pid()
        noted_up_to_a_marker(process)
        project.write("signals", "")
        os.killpg(process.pid, signal.SIGUSR1)
        wait_until(lambda: lines_of("signals"))
        assert noted_up_to_a_marker(process) == [signal.SIGUSR1]


def test_a_warning_that_kills_the_launcher_reaches_the_script_and_spares_its_pipe(project):
    install(project, "notes_signals")
    with running("--", "sh", "-c", f"'{sys.executable}' train.py | cat; echo next") as process:
        job_pid()
        process.send_signal(signal.SIGUSR1)
        wait_until(lambda: lines_of("signals"))
        assert finish(project, process).startswith("saved\n")
    assert lines_of("signals") == [str(int(signal.SIGUSR1))]
    assert process.returncode == 128 + signal.SIGUSR1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_goes_down_through_every_launcher_that_it_kills(project, number):
    install(project, "notes_signals")
    project.write("launch.py", "import subprocess, sys\nsubprocess.run([sys.executable, *sys.argv[1:]])")
    project.write("inner.sh", f"'{sys.executable}' launch.py launch.py train.py | cat; sleep 0")
    with running("--", "bash", "-c", "trap : EXIT; sh inner.sh; echo next") as process:
        job_pid()
        process.send_signal(number)
        wait_until(lambda: lines_of("signals"))
        assert "saved" in finish(project, process).splitlines()
    assert lines_of("signals") == [str(int(number))]
    assert process.returncode == 128 + number


def test_the_command_inherits_what_is_ignored_and_open_and_nothing_that_is_blocked(project):
    with open("extra", "w") as extra:
        script = f"kill -HUP $PPID; grep Sig[BI] /proc/self/status > /dev/fd/{extra.fileno()}; exit 7"
        with running("--", "sh", "-c", script, launcher=["nohup"], pass_fds=[extra.fileno()]) as process:
            assert process.wait(120) == 7
    blocked, ignored = (int(line.split()[1], 16) for line in lines_of("extra"))
    assert (blocked, ignored & 1 << signal.SIGHUP - 1, ignored & 1 << signal.SIGPIPE - 1) == (0, 1, 0)


def test_a_second_ctrl_c_kills_the_command(project):
    install(project, "notes_signals")
    with running("--", *PYTHON) as process:
        job = job_pid()
        process.send_signal(signal.SIGINT)
        wait_until(lambda: lines_of("signals"))
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    assert not psutil.pid_exists(job)


def test_no_exception_from_a_handler_is_lost_in_the_agent(project):
    traced = trace(project, "interrupted")
    assert (traced.out, traced.status) == ("400 raised, 400 caught\n", 0)
