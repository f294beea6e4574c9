# A privileged container, as Compose starts one: an init and allot, at the root of a cgroup namespace.
source "${0%/*}/common.sh"
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/container

# The shells here must stay outside, so each one gives way to the next program.
enter='echo $$ >/sys/fs/cgroup/container/cgroup.procs && exec unshare --cgroup sh -c "$0" "$@"'
start='umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && exec tini-static -- "$0" "$@"'
is_limited unshare --pid --fork --mount-proc sh -c "$enter" "$start" allot run --mem 32M -- sh -c "$GREEDY"
[[ -d /sys/fs/cgroup/container/allot-services ]]
passed "allot gets a cgroup in a container that has an init"
