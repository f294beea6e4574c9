# Usage: main.sh as-init|with-systemd [CHECK...]
# Runs inside the machine that in-vm.sh boots, and nowhere else: it adds users and installs units.
set -euo pipefail
export PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root GUEST=/opt/allot/test/deploy/guest
stage=$1 && shift
chosen=" $* "
if [[ $stage == as-init ]]; then ((BASHPID == 1)) && mount -t proc proc /proc; fi
grep -q systemd.unit=check.service /proc/cmdline

# check NAME [COMMAND...]: runs NAME.sh, behind the command if there is one.
check() {
  local name=$1 started=$SECONDS && shift
  [[ $chosen == "  " || $chosen == *" $name "* ]] || return 0
  "$@" bash "$GUEST/$name.sh" </dev/null || echo "$name" >>/failed
  echo "$name took $((SECONDS - started)) s"
}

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
  exec /lib/systemd/systemd
fi

mkdir -p /etc/systemd/system/user@.service.d
printf '[Service]\nDelegate=\nDelegate=memory pids\n' >/etc/systemd/system/user@.service.d/no-cpu.conf
useradd --create-home ann
check units &
check root-login runuser -l root -c 'exec "$0" "$@"' --
check user-login
wait
[[ ! -e /failed ]] && echo ALL PASSED
