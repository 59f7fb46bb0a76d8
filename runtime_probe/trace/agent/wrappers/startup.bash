# BASH_ENV. It helps the commands that would get past the wrappers.

_trainlint_wrappers=${BASH_SOURCE%/*}
. "$_trainlint_wrappers/path.sh"

_trainlint_before_command() {
    local IFS=' ' ours=${TRAINLINT_PYTHONPATH-}
    if [[ ${_trainlint_has_lent-} ]]; then
        PYTHONPATH=${PYTHONPATH#"$ours:"} _trainlint_has_lent=
    fi
    if [[ ${PYTHONPATH-} == *"$ours"* && $1 != *PYTHONPATH* ]]; then
        return 0
    fi
    # Activating an environment hides the wrappers.
    if [[ ${PATH-} != "${_trainlint_path-}" ]]; then
        _trainlint_wrap
        _trainlint_path=$PATH
    fi
    # A Python that is named by its path gets the entries for this command alone: the script may read the variable.
    case ${PYTHONPATH:+$1} in
        *PYTHONPATH*) ;;
        */python* | */torchrun* | */accelerate* | *'$PY'* | *'${PY'*)
            PYTHONPATH=$ours:$PYTHONPATH _trainlint_has_lent=1
            ;;
    esac
}

if [[ -r ${TRAINLINT_BASH_ENV-} ]]; then
    . "$TRAINLINT_BASH_ENV"
fi

# The last argument keeps $_ as it was, and the redirection keeps the trap out of what `set -x` prints.
trap '{ _trainlint_before_command "$BASH_COMMAND" "$_"; } 2> /dev/null' DEBUG
