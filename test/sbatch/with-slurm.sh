#!/bin/sh
# with-slurm.sh FOLDER SCRIPT: runs the shell text against a Slurm whose state is in FOLDER. It has a
# network and process ids of its own, so it reaches nothing and leaves nothing. It has one large
# node, unless NODES has the lines of others for slurm.conf. With ACCOUNTING=1, sacct works too.
set -eu
if [ $$ != 1 ]; then
  exec timeout -s KILL "${SECONDS_ALLOWED:-100}" \
    unshare --net --uts --pid --fork --kill-child --mount-proc sh "$0" "$@"
fi
state=$1
ip link set lo up
# Slurm resolves no name while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
hostname localhost

await_port() {
  until [ -n "$(ss -Htln sport = "$1")" ]; do sleep 0.02; done
}

# Unless TUNING has other lines, or none, a job starts as soon as there is room, and not at the next pass.
EAGER="SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
Epilog=/bin/true"
export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=allot
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node-%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node-%n.pid
ProctrackType=proctrack/pgid
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerNode=1
${TUNING-$EAGER}
SlurmdParameters=config_overrides
${NODES:-NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 RealMemory=4000000}
PartitionName=all Nodes=ALL Default=YES
END
mungekey --create --keyfile "$state/key"
munged --force --origin=127.0.0.1 --socket="$state/munge" --key-file="$state/key" \
  --pid-file="$state/munge.pid" --seed-file="$state/seed" --log-file="$state/munge.log" 2>/dev/null

if [ "${ACCOUNTING:-}" ]; then
  cat >>"$SLURM_CONF" <<END
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$state/munge
AccountingStoreFlags=job_comment
END
  install -m 600 /dev/stdin "$state/slurmdbd.conf" <<END
DbdHost=localhost
SlurmUser=root
AuthInfo=socket=$state/munge
PidFile=$state/accounting.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
END
  mkdir "$state/database"
  mariadbd --no-defaults --user=root --datadir="$state/database" --socket="$state/database.socket" \
    --skip-grant-tables --bind-address=127.0.0.1 --innodb-flush-log-at-trx-commit=0 \
    --innodb-log-file-size=8M >"$state/database.log" 2>&1 &
  await_port 3306
  slurmdbd -D >"$state/accounting.log" 2>&1 &
  await_port 6819
fi

slurmctld -D >"$state/controller.log" 2>&1 &
await_port 6817
for node in $(sinfo -h -N -o %N | sort -u); do
  slurmd -D -N "$node" >"$state/node-$node.log" 2>&1 &
done
until [ "$(sinfo -h -o %t | sort -u)" = idle ]; do sleep 0.05; done
unset ACCOUNTING NODES SECONDS_ALLOWED TUNING
sh -ec "$2"
