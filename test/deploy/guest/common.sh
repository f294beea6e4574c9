set -eEuo pipefail
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
trap 'echo "FAILED: ${BASH_SOURCE##*/}:$LINENO: $BASH_COMMAND"; tail -n 8 "${ALLOT_DIR:-}"/logs/*' ERR
eventually() { timeout 120 bash -c "until $1; do sleep 0.2; done"; }
passed() { echo "passed: $1"; }
cgroup_of() { echo "/sys/fs/cgroup$(cut -d: -f3 "/proc/$1/cgroup")"; }

# A script for a task: it prints the limit that the kernel holds it to, and then passes it.
GREEDY='cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max; dd if=/dev/zero of=/dev/null bs=200M count=1'

# is_limited COMMAND...: the command runs GREEDY with 32 MiB.
is_limited() {
  local said
  said=$("$@" 2>&1) || true
  [[ $said == *33554432*"passed its limit of 32 MiB"* ]] || { echo "$said" && false; }
}
