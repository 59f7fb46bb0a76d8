"""Brings the agent into `python -I`, `-E` or `-S`, and then runs the program as Python would have.

Its arguments are the entry that holds the settings, and then `SCRIPT`, `-m MODULE` or `-c CODE` with their own.
"""

import os
import sys

if __name__ == "__main__":
    here = os.path.dirname(__file__)
    entry, program = sys.argv[1:3]
    if "trainlint_agent" not in sys.modules:
        try:
            package = sys.modules["trainlint_agent"] = type(sys)("trainlint_agent")
            package.__path__ = [os.path.dirname(here)]
            __import__("trainlint_agent.arrival", fromlist=["arrive"]).arrive(entry)
        except Exception:
            pass  # The process goes on alone, and trainlint sees from outside that it has no agent.

    if sys.path[0] == os.path.realpath(here):  # Python put this folder where the program's belongs.
        sys.path[0] = {"-c": "", "-m": os.getcwd()}.get(program, os.path.dirname(os.path.realpath(program)))
    ours, main = sys.modules[__name__], type(sys)(__name__)
    vars(main)["__builtins__"] = __builtins__
    sys.modules[__name__] = main
    del sys.argv[:2]
    if program == "-m":
        __import__("runpy")._run_module_as_main(sys.argv.pop(1))
    elif program == "-c":
        exec(compile(sys.argv.pop(1), "<string>", "exec"), vars(main))
    else:
        main.__file__ = os.path.abspath(program)
        with open(program, "rb") as file:
            source = file.read()
        exec(compile(source, main.__file__, "exec"), vars(main))
