# shellcheck shell=bash
# What the rig's scripts share.

export CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/spokewire/rig
PATH=$PATH:/usr/sbin:/sbin

# need PROGRAM...
need() {
    local program
    for program; do
        command -v "$program" >/dev/null || die "$program is missing; on Debian, install tests/rig/packages.txt"
    done
}

# eventually SECONDS COMMAND...
eventually() {
    local deadline=$((SECONDS + $1)) output
    until output=$("${@:2}" 2>&1); do
        ((SECONDS < deadline)) || die "after $1 s, '${*:2}' still fails: $output"
        sleep 0.3
    done
}

# Prints "CONTROLLERS MOUNT-POINT" for each cgroup v1 hierarchy.
cgroup_hierarchies() {
    local controllers
    cut -d: -f2 /proc/self/cgroup | while read -r controllers; do
        [[ -z $controllers ]] || echo "$controllers /sys/fs/cgroup/${controllers#name=}"
    done
}
