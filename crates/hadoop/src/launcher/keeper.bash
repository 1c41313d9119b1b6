# Calls `run`, and copies its output to the folder $1. Given the files themselves, a command that opens
# /dev/stdout would truncate them. The node signals our whole group, and we must outlast the command.
logs=$1
signals='HUP INT QUIT TERM USR1 USR2'
trap : $signals
copy() {
    trap '' $signals
    exec cat
}
alone() {
    for open in /proc/"$BASHPID"/fd/*; do
        ((${open##*/} <= 2)) || eval "exec ${open##*/}>&-"
    done
    run
}

exec 3> >(copy >"$logs/stdout")
out=$!
exec 4> >(copy >"$logs/stderr" 3>&-)
errors=$!
# From here on bash has nothing to say but which signal ended the command.
exec 2>/dev/null
(alone) >&3 2>&4
code=$?
exec 3>&- 4>&-
date +%s%3N >"$logs/ended"

# What it left in the background has a quarter of a second to pass on its last output.
for ((look = 0; look < 500; look++)); do
    kill -0 $out || kill -0 $errors || break
    ((look != 25)) || kill -TERM -- -$$
    sleep 0.01
done
# A file that its output was to go to is not whole.
[[ $code == 0 && -e $logs/unwritten ]] && code=125
exit $code
