# Root, in a login session, where systemd keeps the cgroups.
source "${0%/*}/common.sh"
export ALLOT_DIR=/root/login
session=$(cgroup_of $$)
[[ $session == */session-*.scope ]]

allot up --embedded --port 0 >/dev/null
is_limited allot run --mem 32M -- sh -c "$GREEDY"
[[ $(cgroup_of $$) == "$session" && -z $(find "$session" -mindepth 1 -type d) ]]
passed "root gets a scope from systemd, and its session is left alone"

mkdir -p image/bin && cp /bin/busybox image/bin/sh
allot image add box image >/dev/null
[[ $(allot run --image box --mem 48M -- /bin/sh -c 'cat /sys/fs/cgroup/memory.max /proc/self/cgroup') == $((48 * 2 ** 20))$'\n0::/' ]]
passed "containers run, and read their own limits"
