#!/usr/bin/env bash
# Boots Debian's kernel and systemd, with cgroup v2, over a throwaway overlay of this machine's files,
# and runs guest.sh there. The guest has no network. Needs root, and from Debian 12: qemu-system-x86,
# busybox-static, cpio, kmod, dbus, systemd and nats-server.
set -euo pipefail
repo=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

node "$repo/scripts/build.mjs" "$repo/.cache/vm-dist" --no-types
apt-get -qq download "$(apt-cache depends linux-image-amd64 | awk '/Depends/ { print $2 }')" 2>/dev/null
dpkg -x linux-image-*.deb kernel
version=$(ls kernel/lib/modules)
depmod -b kernel "$version"

mkdir -p initrd/{lower,upper,root}
cp /bin/busybox initrd/
modules=$(modprobe -d kernel -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
cp $modules initrd/
cat >initrd/check.service <<UNIT
[Unit]
Wants=dbus.service
After=dbus.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
WorkingDirectory=$repo
ExecStart=bash test/deploy/guest.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
UNIT
cat >initrd/init <<INIT
#!/busybox sh
for module in $(basename -a $modules | xargs); do /busybox insmod /\$module; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /lower
/busybox mount -t tmpfs tmpfs /upper
/busybox mkdir /upper/files /upper/work
/busybox mount -t overlay -o lowerdir=/lower,upperdir=/upper/files,workdir=/upper/work overlay /root
/busybox rm -rf /root/etc/systemd/system /root/etc/fstab /root/.dockerenv
/busybox mkdir /root/etc/systemd/system
/busybox cp /check.service /root/etc/systemd/system/
exec /busybox switch_root /root /lib/systemd/systemd
INIT
chmod +x initrd/init
(cd initrd && find . | cpio --quiet -o -H newc) >initrd.cpio

# These would walk the whole disk, or ask a question.
masks=$(printf 'systemd.mask=%s.service ' systemd-tmpfiles-setup systemd-firstboot ldconfig)
timeout 900 qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 3G -nic none \
  -nographic -no-reboot -kernel "kernel/boot/vmlinuz-$version" -initrd initrd.cpio \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -append "console=ttyS0 quiet panic=-1 systemd.show_status=0 $masks systemd.unit=check.service" \
  </dev/null | tee output
grep -q '^ALL PASSED' output
