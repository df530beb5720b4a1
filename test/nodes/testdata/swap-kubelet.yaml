# These nodes have no package manager. The new kubelet waits on their disks.
apiVersion: v1
kind: PodTemplate
metadata: {name: swap-kubelet, namespace: nodeops-system}
template:
  spec:
    hostPID: true
    containers:
    - name: upgrade
      image: localhost/busybox:1
      securityContext: {privileged: true}
      command: [nsenter, -t, "1", -m, -u, -i, -n, --, /bin/sh, -euc]
      args:
      - |
        PATH=/usr/local/sbin:/usr/bin
        cp "/opt/kubelets/$NODEOPS_VERSION" /usr/local/bin/kubelet.new
        mv /usr/local/bin/kubelet.new /usr/local/bin/kubelet
        systemctl restart kubelet
