# Root, in a shell's cgroup, on a machine with no systemd.
source "${0%/*}/common.sh"
export ALLOT_DIR=/root/bare
mkdir /sys/fs/cgroup/shell && echo $$ >/sys/fs/cgroup/shell/cgroup.procs
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
echo 500M >/sys/fs/cgroup/shell/memory.max
mkdir /root/bare-work && cd /root/bare-work

allot up --embedded --cpus 4 --port 0 >/dev/null
is_limited allot run --mem 32M -- sh -c "$GREEDY"
[[ $(cgroup_of $$) == /sys/fs/cgroup/shell ]]
[[ $(cat /sys/fs/cgroup/allot-*/memory.max) == $((500 * 2 ** 20)) ]]
passed "root gets a cgroup without systemd, under the same limit, and its shell stays"

hold() { echo "dd if=/dev/zero bs=$1 count=1 2>/dev/null | { head -c 1 >/dev/null; echo \$\$ >$2; sleep 600; }"; }
allot submit --mem 100M -- sh -c "$(hold 80M reserved)" >/dev/null
allot submit -- sh -c "$(hold 50M modest)" >/dev/null
eventually "test -s reserved -a -s modest"
said=$(allot run -- sh -c "for i in \$(seq 36); do $(hold 20M hog) & done; wait" 2>&1) || true
[[ $said == *"ran short of memory"* ]] || { echo "$said" && false; }
(($(pgrep -cx dd -P "$(cat reserved),$(cat modest)") == 2))
passed "when memory runs short, only the largest task with no request dies"
allot down >/dev/null
