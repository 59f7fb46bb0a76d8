"""Every Python of the command runs this as it starts. It loads the agent, then the module that this one hides."""

import os
import sys

if __name__ == "sitecustomize":
    here = os.path.dirname(__file__)
    entries = [entry for entry in sys.path if entry.startswith("/.trainlint-settings/")]
    sys.path[:] = [entry for entry in sys.path if entry != here and entry not in entries]
    try:
        package = sys.modules["trainlint_agent"] = type(sys)("trainlint_agent")
        package.__path__ = [os.path.dirname(here)]
        __import__("trainlint_agent.arrival", fromlist=["arrive"]).arrive(entries[0])
    except Exception:
        pass  # The process goes on alone, and trainlint sees from outside that it has no agent.
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours
