# Two GPUs, whose files have no driver behind them. Only a BPF program can close one here.
source "${0%/*}/common.sh"
for minor in 0 1; do mknod -m 666 "/dev/nvidia$minor" c 195 "$minor"; done
mkdir -p /var/tmp/nvidia
cat >/var/tmp/nvidia/nvidia-smi <<'TOOL'
#!/bin/sh
[ "$1" = -L ] && exec printf 'GPU %s: Tesla T4 (UUID: GPU-%s)\n' 0 0 1 1
echo "<nvidia_smi_log><gpu><uuid>$4</uuid><minor_number>${4#GPU-}</minor_number></gpu></nvidia_smi_log>"
TOOL
chmod +x /var/tmp/nvidia/nvidia-smi

said=$(PATH=/var/tmp/nvidia:$PATH allot run --gpus 1 -- cat /dev/null /dev/nvidia0 /dev/nvidia1 2>&1) || true
[[ $said == *"nvidia0: No such device"*"nvidia1: Operation not permitted"* && $said != *null:* ]] ||
  { echo "$said" && false; }
passed "a task can open only its own GPU"
