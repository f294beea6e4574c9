# Root, in a shell's cgroup, on a machine with no systemd.
source "${0%/*}/common.sh"
export ALLOT_DIR=/root/bare
mkdir /sys/fs/cgroup/shell && echo $$ >/sys/fs/cgroup/shell/cgroup.procs
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
echo 500M >/sys/fs/cgroup/shell/memory.max
mkdir /root/bare-work && cd /root/bare-work

allot up --embedded --cpus 4 --port 0 >/dev/null
own=$(echo /sys/fs/cgroup/allot-*)
trap 'echo 1 >"$own/cgroup.kill"' EXIT
[[ $(cgroup_of $$) == /sys/fs/cgroup/shell && $(<"$own/memory.max") == $((500 * 2 ** 20)) ]]

hold() { echo "dd if=/dev/zero bs=$1 count=1 2>/dev/null | { head -c 1 >/dev/null; echo \$\$ >$2; sleep 600; }"; }
allot submit --mem 100M -- sh -c "$(hold 80M reserved)" >/dev/null
eventually "test -s reserved"
[[ $(<"$(cgroup_of "$(<reserved)")/memory.max") == $((100 * 2 ** 20)) ]]
passed "root gets a cgroup without systemd, under the same limit, and its shell stays"

said=$(allot run -- sh -c "for i in \$(seq 36); do $(hold 20M hog) & done; wait" 2>&1) || true
[[ $said == *"ran short of memory"* ]] || { echo "$said" && false; }
pgrep -x dd -P "$(<reserved)" >/dev/null
passed "when memory runs short, the task with no request dies, and no other"
