#!/bin/sh
# with-slurm.sh FOLDER SCRIPT: runs the shell text against a Slurm of one node, whose state is in
# FOLDER. It has a network and process ids of its own, so it reaches nothing and leaves nothing.
set -eu
if [ $$ != 1 ]; then
  exec timeout -s KILL 100 unshare --net --uts --pid --fork --kill-child --mount-proc sh "$0" "$@"
fi
state=$1
ip link set lo up
# Slurm resolves no name while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
hostname localhost

export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
ProctrackType=proctrack/pgid
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerNode=1
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 RealMemory=4000000
PartitionName=all Nodes=ALL Default=YES
END
mungekey --create --keyfile "$state/key"
munged --force --origin=127.0.0.1 --socket="$state/munge" --key-file="$state/key" \
  --pid-file="$state/munge.pid" --seed-file="$state/seed" --log-file="$state/munge.log" 2>/dev/null
slurmctld -D >"$state/controller.log" 2>&1 &
until [ -n "$(ss -Htln sport = 6817)" ]; do sleep 0.02; done
slurmd -D >"$state/node.log" 2>&1 &
until [ "$(sinfo -h -o %t)" = idle ]; do sleep 0.05; done
sh -ec "$2"
