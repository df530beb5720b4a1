#!/usr/bin/env bash
# The machine of node $1: fills its disk, and boots it again whenever it goes down.
set -euo pipefail
# shellcheck source=test/nodes/cluster/cgroups.sh
source "$SCRIPTS/cgroups.sh"

node=n$1
disk=$WORK/nodes/$node

fill_disk() {
	mkdir -p "$disk"/{dev,etc/cni/net.d,etc/containerd,etc/kubernetes,local/bin,local/sbin,opt/images,proc,run,sys,tmp,usr,var/lib,var/log}
	for dir in bin sbin lib lib64; do ln -s usr/$dir "$disk/$dir"; done
	ln -s ../run "$disk/var/run"
	cp -a /etc/alternatives /etc/ld.so.cache "$disk/etc"
	echo 'root:x:0:0::/:/bin/sh' >"$disk/etc/passwd"
	echo 'root:x:0:' >"$disk/etc/group"
	touch "$disk"/etc/{hosts,resolv.conf}
	tr -d - </proc/sys/kernel/random/uuid >"$disk/etc/machine-id"

	cp "$RUNTIME"/usr/bin/{containerd,containerd-shim-runc-v2,ctr,tini-static} "$RUNTIME/usr/sbin/runc" "$OLD_KUBELET_BIN/kubelet" "$disk/local/bin"
	cp "$SCRIPTS"/{init.sh,systemctl} "$disk/local/sbin"
	install -D -t "$disk/opt/cni/bin" "$RUNTIME"/usr/lib/cni/{bridge,host-local,loopback}
	install -D "$NEW_KUBELET_BIN/kubelet" "$disk/opt/kubelets/$("$NEW_KUBELET_BIN/kubelet" --version | cut -d' ' -f2)"
	cp "$WORK/images/busybox.tar" "$NODEOPS_IMAGE" "$disk/opt/images"

	cp "$SCRIPTS/kubelet.yaml" "$WORK/pki/ca.crt" "$disk/etc/kubernetes"
	cp "$WORK/pki/$node.kubeconfig" "$disk/etc/kubernetes/kubeconfig"
	cp "$SCRIPTS/containerd.toml" "$disk/etc/containerd/config.toml"
	cat >"$disk/etc/cni/net.d/pods.conflist" <<-JSON
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
		  "type": "bridge", "bridge": "pods", "isGateway": true, "ipMasq": false,
		  "ipam": {"type": "host-local", "subnet": "10.244.$1.0/24", "routes": [{"dst": "10.0.0.0/8"}], "dataDir": "/run/cni-ipam"}}]}
	JSON
}

fill_disk "$1"
while true; do
	(
		join_cgroup "$node"
		exec nsenter --net="/run/netns/$node" unshare --mount --uts --ipc --cgroup --pid --fork --kill-child "$SCRIPTS/boot.sh" "$1"
	) || true
	echo "$node is down"
	# cAdvisor stalls for seconds on each cgroup of an earlier boot.
	remove_cgroup "$node"
	make_cgroup "$node"
	sleep 2
done
