#!/usr/bin/env bash
# A node's services. When this script ends, so does every process of the node.
set -euo pipefail
echo $$ >/run/init.pid
echo 1 >/proc/sys/net/ipv4/ip_forward

containerd &
for image in /opt/images/*.tar; do
	[[ -e $image ]] || continue
	until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.1; done
	ctr --namespace k8s.io images import "$image"
	rm "$image"
done

while true; do
	kubelet --config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubeconfig --node-ip "$1" --max-open-files "$(ulimit -Hn)" &
	echo $! >/run/kubelet.pid
	wait $! || true
	sleep 1
done
