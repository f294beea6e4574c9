#!/usr/bin/env bash
# Usage: test/deploy/in-vm.sh [CHECK...]
# Boots Debian's kernel with cgroup v2, over a throwaway overlay of this machine's files, and runs the
# checks in guest/: some before systemd starts, and the rest under it. With no CHECK, it runs all but
# `units`, which takes longer than the others together. The guest has no network, and is emulated in
# software. Needs root, and the packages that .ci/run installs.
set -euo pipefail
(($#)) || set -- bare-shell container gpus root-login user-login
repo=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

node "$repo/scripts/build.mjs" "$repo/.cache/vm-dist" --no-types
package=$(apt-cache depends linux-image-amd64 | awk '/Depends/ { print $2 }')
version=${package#linux-image-}
kernel=$repo/.cache/$package
if [[ ! -d $kernel ]]; then
  apt-get -qq download "$package" 2>/dev/null
  dpkg -x linux-image-*.deb kernel
  depmod -b kernel "$version"
  mv kernel "$kernel"
fi

mkdir -p initrd/{lower,upper,root}
cp /bin/busybox initrd/
modules=$(modprobe -d "$kernel" -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
cp $modules initrd/
cat >initrd/check.service <<UNIT
[Unit]
Wants=dbus.service systemd-logind.service
After=dbus.service systemd-logind.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
ExecStart=bash $repo/test/deploy/guest/main.sh with-systemd $*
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
exec /busybox switch_root /root /bin/bash $repo/test/deploy/guest/main.sh as-init $*
INIT
chmod +x initrd/init
(cd initrd && find . | cpio --quiet -o -H newc) >initrd.cpio

# These would walk the whole disk, or ask a question.
masks=$(printf 'systemd.mask=%s.service ' systemd-tmpfiles-setup systemd-firstboot ldconfig)
# The guest is some twenty times slower than a real machine. Told that its clock ticks at 20 GHz, it
# counts time more slowly too, so that allot's own timeouts are not what fails.
clock="tsc_early_khz=20000000 tsc=reliable clocksource=tsc"
faster="quiet loglevel=1 mitigations=off nokaslr norandmaps systemd.show_status=0"
timeout "${VM_TIMEOUT:-20m}" qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 2 -m 3G -nic none \
  -nographic -no-reboot -kernel "$kernel/boot/vmlinuz-$version" -initrd initrd.cpio \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -append "console=ttyS0 panic=-1 $clock $faster $masks systemd.unit=check.service" \
  </dev/null | tee output
grep -q '^ALL PASSED' output
