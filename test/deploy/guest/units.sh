# The units of deploy/systemd, installed as the manual says.
source "${0%/*}/common.sh"
cd /opt/allot
mkdir /etc/systemd/system/allot-agent.service.d
printf '[Service]\nRestartSec=0\n' >/etc/systemd/system/allot-agent.service.d/soon.conf

allot init /root/lab --host localhost >/dev/null
mv /root/lab/localhost /var/lib/allot
# The manual's own commands.
bash -eu <(sed -n '/^## systemd/,/^## Containers/p' deploy/README.md | sed -n '/^```sh/,/^```/{/^```/!p}')
export ALLOT_DIR=/var/lib/allot
eventually "journalctl -t allot-agent | grep -q '\"started\"'"
eventually "allot agent list --json | grep -q cgroup-v2"
passed "the units start a cluster, whose agent has cgroups"

mkdir -m 777 /shared && cd /shared
token=$(allot token create --user daemon)
as_user() { ALLOT_URL=https://localhost:7070 ALLOT_CA=/root/lab/ca.pem ALLOT_TOKEN=$token allot "$@"; }
look='echo $(id -un) $(cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cpu.weight)'
[[ $(as_user run --cpus 0.5 -- sh -c "$look; setsid sleep 4321 >/dev/null 2>&1 &") == "daemon 50" ]]
is_limited as_user run --mem 32M -- sh -c "$GREEDY"
if pgrep -fx 'sleep 4321'; then false; fi
passed "a task has its user, its CPU weight and its memory limit, and leaves no process"

job=$(as_user submit --cpus 2 -- sh -c 'echo $$ >> started; until [ -e go ]; do sleep 0.2; done')
eventually "test -s started"
events=/sys/fs/cgroup$(cut -d: -f3 "/proc/$(cat started)/cgroup")/cgroup.events
as_user run --interactive -- sh -c 'echo ran' | grep -q ran
as_user task list "$job" --json | grep -q '"preemptions": 1'
eventually "grep -q 'frozen 0' $events"
passed "an interactive job suspends a task, which then goes on"

for unit in allot-agent allot-framework@batch allot-master allot-nats allot-agent; do
  systemctl restart "$unit"
  eventually "journalctl _SYSTEMD_INVOCATION_ID=\$(systemctl show -P InvocationID $unit) + \
    _PID=\$(systemctl show -P MainPID $unit) | grep -qE '\"started\"|Server is ready'"
done
systemctl kill --kill-whom=main --signal=KILL allot-agent
touch go
as_user wait "$job" --timeout 2m
[[ $(wc -l <started) == 1 ]]
passed "a task outlives a restart of every unit, and the death of its agent"

job=$(as_user submit -- sh -c 'echo $$ > orphan; exec sleep 600')
eventually "test -s orphan"
kill -KILL "$(awk '{ print $4 }' "/proc/$(cat orphan)/stat")"
eventually "! test -e /proc/$(cat orphan)"
is_limited as_user run --mem 32M -- sh -c "$GREEDY"
passed "a dead executor leaves no task, and the next one has cgroups"

ALLOT_DIR=/var/lib/allot-agent allot down
eventually "! systemctl is-active --quiet allot-agent && ! systemctl list-units --type=scope | grep -q 'allot tasks'"
journalctl -t allot-agent | grep '"stopped"' >/dev/null
passed "down ends the agent and its scope"
