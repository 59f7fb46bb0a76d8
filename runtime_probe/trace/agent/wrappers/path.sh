# Takes the wrappers in $_trainlint_wrappers off PATH, or puts them at its front. It runs in the job's own shell.

_trainlint_unwrap() {
    set -- "$PATH:" ""
    while [ -n "$1" ]; do
        case ${1%%:*} in
            "$_trainlint_wrappers"/*) set -- "${1#*:}" "$2" ;;
            *) set -- "${1#*:}" "$2${1%%:*}:" ;;
        esac
    done
    PATH=${2%:}
}

# Only programs that exist are wrapped, as a script may ask which of them do.
_trainlint_wrap() {
    _trainlint_unwrap
    for _trainlint_name in $TRAINLINT_WRAPPED; do
        if command -v "$_trainlint_name" > /dev/null; then
            PATH=$_trainlint_wrappers/$_trainlint_name:$PATH
        fi
    done
}
