# Usage: main.sh as-init|with-systemd CHECK...
# Runs inside the machine that in-vm.sh boots, and nowhere else: it adds users and installs units.
set -euo pipefail
export PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root GUEST=/opt/allot/test/deploy/guest
stage=$1 && shift
chosen=" $* "
if [[ $stage == as-init ]]; then ((BASHPID == 1)) && mount -t proc proc /proc; fi
grep -q systemd.unit=check.service /proc/cmdline

# check NAME [COMMAND...]: runs NAME.sh, behind the command if there is one.
check() {
  local name=$1 && shift
  [[ $chosen == *" $name "* ]] || return 0
  # With no terminal, allot draws no progress.
  "$@" bash "$GUEST/$name.sh" </dev/null 2>&1 | cat || echo "$name" >>/failed
}

for name in "$@"; do [[ -e ${0%/*}/$name.sh ]] || echo "$name" >>/failed; done

if [[ $stage == as-init ]]; then
  mount -t sysfs sysfs /sys && mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mount -t devtmpfs dev /dev && ln -s /proc/self/fd /dev/fd && ip link set lo up
  mkdir -p /opt/allot && mount --bind "$(dirname "$0")/../../.." /opt/allot
  mount -t tmpfs -o mode=755 run /run
  ln -sf /opt/allot/.cache/vm-dist/allot.js /usr/local/bin/allot
  echo && echo "kernel $(uname -r), $(systemctl --version | head -n 1)"
  check bare-shell &
  check container &
  wait
  check gpus
  mkdir -p /etc/systemd/system/user@.service.d
  printf '[Service]\nDelegate=\nDelegate=memory pids\n' >/etc/systemd/system/user@.service.d/no-cpu.conf
  printf '[Login]\nUserStopDelaySec=0\n' >/etc/systemd/logind.conf
  exec /lib/systemd/systemd
fi

# The guest has the accounts of its host.
id ann &>/dev/null || useradd --create-home ann
check units &
check root-login runuser -l root -c 'exec "$0" "$@"' -- &
check user-login
wait
[[ ! -e /failed ]] && echo ALL PASSED
