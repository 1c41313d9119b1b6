#!/usr/bin/env bash
# Runs as root in the virtual machine, beside the archive and the manual's steps to install it.
# shellcheck disable=SC2016
set -uo pipefail
failures=0
unit=/sys/fs/cgroup/system.slice/warpline.service

# check WHAT PATTERN TEXT
check() {
    # shellcheck disable=SC2053
    if [[ $3 == $2 ]]; then
        echo "ok      $1"
    else
        echo "FAILED  $1: ${3@Q} is not ${2@Q}"
        failures=$((failures + 1))
    fi
}

# as ACCOUNT LINE: all that the line prints in a login shell of that account.
as() { timeout 300 runuser --login "$1" --command "$2" </dev/null 2>&1; }

eventually() {
    for _ in $(seq 300); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.2
    done
    check "in time: $*" yes no
}

has_no_runs() { ! compgen -G "$unit/run-*"; }

echo "Linux $(uname -r), $(systemctl --version | head -n 1)"
for name in ada bob eve; do
    systemd-sysusers --inline "u $name - - /home/$name /bin/bash" 2>/dev/null
    install -d -o $name /home/$name
done
systemd-sysusers --inline 'g lab -' 'm ada lab' 'm bob lab' 2>/dev/null
cd /mnt || exit

token=$(bash -e install.sh 2>/tmp/installing | tail -n 1)
check "the manual's steps give a token" 'wl*' "$token$(grep -v symlink /tmp/installing)"
check "a job runs under its submitter's account" ada "$(as ada "WARPLINE_TOKEN=$token warpline run -m 100M -- id -un")"
check 'an account that is not listed is refused' '*not in server.local_users*' "$(as ada 'warpline apps')"

config=/etc/warpline/warpline.toml
sed -i 's/^# local_users/local_users/; s/^# vcores = 8/vcores = 8\nmax_processes = 50/' $config
systemctl reload warpline
cp $config /tmp/good
echo nonsense >>$config
systemctl reload warpline 2>/dev/null
check 'a wrong file fails the reload, and no more' '1 active' "$? $(systemctl is-active warpline)"
cp /tmp/good $config
check "a group's member needs no token, nor does their job" bob "$(as bob 'warpline run -m 200M -- warpline run -m 100M -- id -un')"
check 'others still do' '*not in server.local_users*' "$(as eve 'warpline apps')"
check 'a job cannot read the data folder' '*Permission denied' "$(as ada 'warpline run -m 100M -- cat /var/lib/warpline/token')"
check "its output is its account's file" 'ada x' "$(as ada 'warpline run -m 100M -o new/out -- echo x; echo $(stat -c %U new/out) $(cat new/out)')"
check "and cannot be another's" '*Permission denied*' "$(as ada 'warpline run -m 100M -o /home/bob/.profile -- true')"

limits() {
    local own='cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); echo $(cat memory.max cpu.weight pids.max)'
    check "a run has a cgroup with its limits $1" '67108864 60 50' "$(as ada "warpline run -m 64M -c 3 -- sh -c '$own'")"
    check "a run that outgrows its memory is killed $1" '*lack of memory; its limit is 64 MB*137' \
        "$(as ada 'warpline run -m 64M -- dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?')"
}
limits 'at first'
check 'files that it writes do not count' 0 "$(as ada 'warpline run -m 64M -- dd if=/dev/zero of=big bs=1M count=200 status=none; echo $?')"
check 'it cannot lift its limit' '*Permission denied*' \
    "$(as ada "warpline run -m 64M -- sh -c 'echo max > /sys/fs/cgroup\$(cut -d: -f3 /proc/self/cgroup)/memory.max'")"
check 'its processes are limited' '*limit of 50 processes*' \
    "$(as ada "warpline run -m 200M -- sh -c 'for i in \$(seq 60); do sleep 600 & done'")"

busy=$(as ada "for cores in 1 3; do warpline run -d -m 64M -c \$cores -- taskset 1 sh -c 'touch busy'\$cores'; while :; do :; done'; done")
eventually ls /home/ada/busy1 /home/ada/busy3
used() { awk '/^usage_usec/ { printf "%s ", $2 }' $unit/run-*/cpu.stat; }
before=$(used)
sleep 8
ratio=$(echo "$before $(used)" | awk '{ printf "%.2f", ($4 - $2) / ($3 - $1) }')
check "three vcores get $ratio times the processor time of one" 1 "$(awk "BEGIN { print ($ratio > 2.5 && $ratio < 3.5) }")"
check "one user cannot kill another's" '*may not change*' "$(as bob 'warpline kill --user ada')"
as ada "warpline kill ${busy//$'\n'/ }" >/dev/null

lasting=$(as ada "warpline run -d -m 64M -- sh -c 'echo before; touch begun; until test -e go; do sleep 0.2; done; echo after; exit 7'")
next=$(as ada "warpline run -d -m 64M --after-any $lasting -- echo next")
hog=$(as bob "warpline run -d -m 64M -- sh -c 'touch begun; until test -e go; do sleep 0.2; done; dd if=/dev/zero of=/dev/null bs=200M count=1'")
eventually ls /home/ada/begun /home/bob/begun
systemctl restart warpline
limits 'after a restart'
systemctl daemon-reload
systemctl kill --kill-whom=main --signal=KILL warpline
sleep 1
eventually warpline --data-dir /var/lib/warpline nodes
limits 'after a crash'
check 'running jobs outlast both' '*1 running*' "$(as ada "warpline status $lasting")"
systemctl stop warpline
touch /home/ada/go /home/bob/go
eventually has_no_runs
systemctl start warpline
check 'one that ends while the service is stopped keeps its output and its code' $'before\nafter\n*7' "$(as ada "warpline logs $lasting; warpline wait $lasting; echo \$?")"
check 'its limit holds meanwhile' '*lack of memory*' "$(as bob "warpline wait $hog")"
check 'what waited for it runs' next "$(as ada "warpline logs -f $next" | tail -n 1)"
limits 'after a stop'
eventually has_no_runs
check 'the accounts have both users' $'user,*\nada,0.*\nbob,0.*' "$(as ada 'warpline usage --csv')"

if ((failures)); then
    journalctl --unit warpline --no-pager --output cat | tail -n 60
    tail /var/lib/warpline/node/supervisor.log
else
    echo 'All passed.'
fi
