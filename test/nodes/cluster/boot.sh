#!/usr/bin/env bash
# Runs in the new namespaces of node $1: mounts its root, and becomes its PID 1.
set -euo pipefail
# shellcheck source=test/nodes/cluster/cgroups.sh
source "$SCRIPTS/cgroups.sh"

bind_read_only() {
	mount --bind "$1" "$2"
	mount -o remount,bind,ro "$2"
}

mount_dev() {
	mount -t tmpfs -o mode=755 tmpfs dev
	cp -a /dev/{null,zero,full,random,urandom,tty} dev
	mkdir dev/pts dev/shm
	mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
	ln -s pts/ptmx dev/ptmx
	ln -s /proc/self/fd dev/fd
	ln -s null dev/kmsg
}

# pretend shows the node the value $2 for the kernel setting $1.
pretend() {
	echo "$2" >"run/${1//\//.}"
	bind_read_only "run/${1//\//.}" "proc/sys/$1"
}

# The kernel is the machine's own. A kubelet rewrites those of its settings that
# it dislikes, so the node may write only those of its network namespace.
mount_proc() {
	local entry
	mount -t proc proc proc
	for entry in proc/sys/* proc/sysrq-trigger; do
		if [[ -e $entry && $entry != proc/sys/net ]]; then bind_read_only "$entry" "$entry"; fi
	done
	pretend vm/overcommit_memory 1
	pretend vm/panic_on_oom 0
	pretend kernel/panic 10
	pretend kernel/panic_on_oops 1
	pretend kernel/keys/root_maxkeys 1000000
	pretend kernel/keys/root_maxbytes 25000000
	pretend kernel/random/boot_id "$(cat /proc/sys/kernel/random/uuid)"
}

# In the node's cgroup namespace, a new mount shows only the node's own cgroups.
mount_sys() {
	local hierarchy options
	mount -t sysfs -o ro sysfs sys
	mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
	for hierarchy in "${HIERARCHIES[@]}"; do
		options=$(findmnt --noheadings --output FS-OPTIONS --target "/sys/fs/cgroup/$hierarchy")
		mkdir "sys/fs/cgroup/$hierarchy"
		mount -t cgroup -o "${options/name=/none,name=}" cgroup "sys/fs/cgroup/$hierarchy"
	done
}

hostname "n$1"
mount --bind "$WORK/nodes/n$1" "$WORK/nodes/n$1"
cd "$WORK/nodes/n$1"
bind_read_only /usr usr
mount --bind local usr/local
mount -t tmpfs -o mode=755 tmpfs run
mount_dev
mount_proc
mount_sys

mkdir run/machine
pivot_root . run/machine
cd /
umount --lazy /run/machine
mount --make-rshared /
exec env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin /usr/local/bin/tini-static -- init.sh "10.77.0.1$1"
