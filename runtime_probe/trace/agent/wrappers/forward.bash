# The body of every wrapper: puts the agent back on PYTHONPATH, and becomes the program that the wrapper hides.
# It is bash because dash would drop exported functions from the environment. Under -p, no startup file is read.

_trainlint_wrappers=${0%/*/*}
. "$_trainlint_wrappers/path.sh"
_trainlint_unwrap # Or a version manager's shim could find the wrapper again.
if [[ $TRAINLINT_PYTHONPATH && $PYTHONPATH != "$TRAINLINT_PYTHONPATH"* ]]; then
    export PYTHONPATH=$TRAINLINT_PYTHONPATH${PYTHONPATH:+:$PYTHONPATH}
fi
exec "${0##*/}" "$@"
