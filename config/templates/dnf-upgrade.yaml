# Upgrades the packages of a node that uses dnf, except those of Kubernetes, and
# reboots it if the operation asks for that.
apiVersion: v1
kind: PodTemplate
metadata:
  name: dnf-upgrade
  namespace: nodeops-system
template:
  spec:
    hostPID: true
    restartPolicy: Never
    automountServiceAccountToken: false
    priorityClassName: system-node-critical
    containers:
    - name: upgrade
      image: docker.io/library/busybox:1.37.0
      securityContext: {privileged: true}
      terminationMessagePolicy: FallbackToLogsOnError
      env:
      - {name: PATH, value: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
      - {name: STATE_DIR, value: /var/lib/nodeops/runs}
      - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
      - {name: JOB_KIND, valueFrom: {fieldRef: {fieldPath: "metadata.labels['nodeops.dev/job']"}}}
      command: [nsenter, -t, "1", -m, -u, -i, -n, --, /bin/sh, -c]
      args:
      - |
        set -eu
        fail() { echo "$1" >&2; exit 1; }
        # As a hook, this would run on a node that nobody has drained.
        [ "$JOB_KIND" = upgrade ] || fail "this template runs only as an upgrade"
        [ -z "$NODEOPS_VERSION" ] || fail "this template cannot set the kubelet's version: use kubeadm-upgrade"
        # A kubelet that lost track of this pod in a reboot may start it again.
        mkdir -p "$STATE_DIR"
        mkdir "$STATE_DIR/$POD_UID" || fail "operation $NODEOPS_OPERATION has already run on $NODEOPS_NODE"

        dnf --assumeyes --refresh --exclude=kubeadm,kubelet,kubectl upgrade
        if [ "$NODEOPS_REBOOT" = true ]; then
          sync
          systemctl reboot
        fi
