#!/usr/bin/env bash
# Runs a command beside a cluster of three real kubelets, and then removes the
# cluster. It is the -exec program of make test-nodes, which sets its variables.
set -euo pipefail
: "${KUBE_BIN:?}" "${OLD_KUBELET_BIN:?}" "${NEW_KUBELET_BIN:?}" "${NODEOPS_IMAGE:?}"

SCRIPTS=$(cd "$(dirname "$0")" && pwd)
CGROUP=nodeops-$$
# shellcheck source=test/nodes/cluster/cgroups.sh
source "$SCRIPTS/cgroups.sh"

refuse() {
	echo "test-nodes: $*" >&2
	exit 1
}

# What may be set, less what the kernel itself keeps changing.
sysctls() {
	find /proc/sys -type f -perm -0600 ! -name ns_last_pid ! -name 'perf_*' ! -name stat_refresh -print0 |
		sort -z | { xargs -0 grep -s '' || true; }
}

# The runtime is unpacked and not installed, so that no service starts.
fetch_runtime() {
	[[ -d $RUNTIME ]] && return
	mkdir -p "$WORK/debs" "$(dirname "$RUNTIME")"
	(cd "$WORK/debs" && apt-get -qq -o APT::Sandbox::User=root download containerd runc containernetworking-plugins busybox-static tini) ||
		refuse "cannot download containerd and runc; run apt-get update"
	for deb in "$WORK"/debs/*.deb; do dpkg -x "$deb" "$RUNTIME.$$"; done
	mv "$RUNTIME.$$" "$RUNTIME"
}

clean_up() {
	local status=$?
	jobs -rp | xargs -r kill -KILL
	remove_cgroup "" || status=1
	if sysctls | diff "$WORK/sysctls" -; then
		echo "test-nodes: all $(wc -l <"$WORK/sysctls") kernel settings are as they were"
	else
		echo "test-nodes: the kernel settings above changed during the run" >&2
		status=1
	fi
	rm -rf --one-file-system "$WORK"/{nodes,etcd,debs,images,pki}
	if ((status == 0)); then rm -r "$WORK"; else echo "test-nodes: the logs are in $WORK/logs" >&2; fi
	exit "$status"
}

((EUID == 0)) || refuse "kubelets need root"
[[ -d /sys/fs/cgroup/memory ]] || refuse "this machine has no cgroup v1 hierarchies, the only kind that the nodes are set up for"
for program in apt-get dpkg ip nsenter openssl pivot_root setpriv unshare; do
	command -v $program >/dev/null || refuse "$program is not installed"
done

# containerd's overlays need a disk, which /tmp may not be.
WORK=$(mktemp -d /var/tmp/nodeops-nodes-XXXXXX)
RUNTIME=${NODEOPS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/nodeops}/node-runtime
mkdir "$WORK/logs"
sysctls >"$WORK/sysctls"
trap clean_up EXIT
fetch_runtime
for group in "" n1 n2 n3; do make_cgroup "$group"; done

# Every process, mount and address of the cluster ends with this one process.
env -i PATH="$KUBE_BIN:/usr/sbin:/usr/bin" HOME="$WORK" SCRIPTS="$SCRIPTS" WORK="$WORK" RUNTIME="$RUNTIME" CGROUP="$CGROUP" \
	OLD_KUBELET_BIN="$OLD_KUBELET_BIN" NEW_KUBELET_BIN="$NEW_KUBELET_BIN" NODEOPS_IMAGE="$NODEOPS_IMAGE" \
	setpriv --pdeathsig KILL unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc \
	"$RUNTIME/usr/bin/tini-static" -- "$SCRIPTS/cluster.sh" "$@" &
wait $!
