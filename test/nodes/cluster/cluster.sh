#!/usr/bin/env bash
# Starts the cluster inside the namespaces that run.sh made, and runs a command.
# There is no default route, so nothing here can reach the outside.
set -euo pipefail

API=10.77.0.1
# Owning the address of the Service "kubernetes" does the job of kube-proxy.
API_SERVICE=10.96.0.1
PKI=$WORK/pki

make_network() {
	mount -t tmpfs tmpfs /run
	ip link set lo up
	ip link add lan type bridge
	ip address add $API/24 dev lan
	ip address add $API_SERVICE/32 dev lan
	ip link set lan up
	echo 1 >/proc/sys/net/ipv4/ip_forward
}

# plug_in gives node $1 the address 10.77.0.1N, and its pods 10.244.N.0/24.
plug_in() {
	local node=n$1 peer
	ip netns add "$node"
	ip link add "$node" master lan up type veth peer name eth0 netns "$node"
	ip -n "$node" link set lo up
	ip -n "$node" link set eth0 up
	ip -n "$node" address add "10.77.0.1$1/24" dev eth0
	ip -n "$node" route add $API_SERVICE via $API
	for peer in 1 2 3; do
		((peer == $1)) || ip -n "$node" route add "10.244.$peer.0/24" via "10.77.0.1$peer"
	done
	ip route add "10.244.$1.0/24" via "10.77.0.1$1"
}

# certify writes the key, the certificate and the kubeconfig of the subject $2.
certify() {
	local file=$PKI/$1
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj "$2" -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" \
		-addext basicConstraints=CA:FALSE "${@:3}" -keyout "$file.key" -out "$file.crt" 2>>"$WORK/logs/openssl.log"
	cat >"$file.kubeconfig" <<-YAML
		current-context: nodes
		contexts: [{name: nodes, context: {cluster: nodes, user: user}}]
		clusters: [{name: nodes, cluster: {server: "https://$API", certificate-authority-data: "$(base64 -w0 "$PKI/ca.crt")"}}]
		users: [{name: user, user: {client-certificate-data: "$(base64 -w0 "$file.crt")", client-key-data: "$(base64 -w0 "$file.key")"}}]
	YAML
}

start() { "$@" >"$WORK/logs/$1.log" 2>&1 & }

start_control_plane() {
	mkdir "$PKI"
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=nodeops-nodes \
		-keyout "$PKI/ca.key" -out "$PKI/ca.crt" 2>>"$WORK/logs/openssl.log"
	certify admin /O=system:masters/CN=admin
	certify server /CN=kube-apiserver -addext "subjectAltName=IP:$API,IP:$API_SERVICE"

	start etcd --data-dir "$WORK/etcd" --unsafe-no-fsync --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
	start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address $API \
		--service-cluster-ip-range 10.96.0.0/24 --allow-privileged --authorization-mode Node,RBAC \
		--tls-cert-file "$PKI/server.crt" --tls-private-key-file "$PKI/server.key" --client-ca-file "$PKI/ca.crt" \
		--kubelet-preferred-address-types InternalIP --kubelet-client-certificate "$PKI/admin.crt" --kubelet-client-key "$PKI/admin.key" \
		--service-account-issuer https://kubernetes.default.svc \
		--service-account-key-file "$PKI/server.crt" --service-account-signing-key-file "$PKI/server.key"
	until kubectl get --raw /readyz >"$WORK/logs/readyz.log" 2>&1; do
		if ((SECONDS > 300)) || ! kill -0 $!; then
			tail "$WORK"/logs/{kube-apiserver,readyz}.log
			exit 1
		fi
		sleep 1
	done
	start kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false --flex-volume-plugin-dir /run/flex \
		--root-ca-file "$PKI/ca.crt" --service-account-private-key-file "$PKI/server.key"
	start kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false
}

# The one image besides the controller's. It is also the pause image.
pack_busybox() {
	local dir=$WORK/images/busybox applet
	mkdir -p "$dir"/root/{bin,tmp}
	cp "$RUNTIME/bin/busybox" "$dir/root/bin"
	for applet in $("$RUNTIME/bin/busybox" --list | grep -vx busybox); do ln -s busybox "$dir/root/bin/$applet"; done
	tar -C "$dir/root" -cf "$dir/layer.tar" .
	cat >"$dir/config.json" <<-JSON
		{"os": "linux", "architecture": "$(dpkg --print-architecture)",
		 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$dir/layer.tar" | cut -d' ' -f1)"]}}
	JSON
	echo '[{"Config": "config.json", "RepoTags": ["localhost/busybox:1"], "Layers": ["layer.tar"]}]' >"$dir/manifest.json"
	tar -C "$dir" -cf "$WORK/images/busybox.tar" manifest.json config.json layer.tar
}

export KUBECONFIG=$PKI/admin.kubeconfig
make_network
pack_busybox
start_control_plane
for n in 1 2 3; do
	plug_in $n
	certify n$n /O=system:nodes/CN=system:node:n$n
	"$SCRIPTS/node.sh" $n >"$WORK/logs/n$n.log" 2>&1 &
done
NODEOPS_NODES_DIR=$WORK "$@"
