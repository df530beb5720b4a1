apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/ca.crt}}
cgroupDriver: cgroupfs
volumePluginDir: /var/lib/flex
failSwapOn: false

# The kernel is shared with the machine: change nothing in it.
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0

# So are the disk and the memory: ignore how full they are.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
